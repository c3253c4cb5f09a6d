#include "kernels/regressions.h"

#include "bindings/binding.h"

namespace bmfast::binding {
namespace {

std::tuple<double, double, Index> solve(Arg values, Arg weights, Arg single_values, Arg single_weights,
                                        bool by_columns, Arg design, Arg mass, Arg penalty, double damping,
                                        Arg x, int threads) {
  const auto y = matrix<const double>(values, "values"),
             w = matrix<const double>(weights, "weights", y.rows, y.cols);
  const regressions::Table<double> table{y.data, w.data, by_columns ? 1 : y.cols, by_columns ? y.cols : 1};
  regressions::Table<float> single{nullptr, nullptr, table.down, table.across};
  if (!single_values.is_none()) {
    single.values = matrix<const float>(single_values, "single_values", y.rows, y.cols).data;
    single.weights = matrix<const float>(single_weights, "single_weights", y.rows, y.cols).data;
  }
  const auto D = matrix<const double>(design, "design", by_columns ? y.rows : y.cols);
  const auto solutions = matrix<double>(x, "x", by_columns ? y.cols : y.rows, D.cols);
  const double *masses = vector<const double>(mass, "mass", D.rows),
               *penalties = vector<const double>(penalty, "penalty");
  const Index size = extent(penalty, 0);
  require(size <= D.cols, "penalty", "has the wrong length");
  py::gil_scoped_release release;
  const auto totals =
      regressions::solve({table, single, D, penalties, size, damping, solutions}, masses, threads);
  return {totals.squares, totals.decrement, totals.doubles};
}

const Submodule regressions_module("regressions", [](py::module_& module) { module.def("solve", solve); });

}  // namespace
}  // namespace bmfast::binding
