#include "kernels/regressions.h"

#include "bindings/binding.h"

namespace bmfast::binding {
namespace {

std::tuple<double, double, Index> solve(py::handle values, py::handle weights, py::handle single_values,
                                        py::handle single_weights, bool by_columns, py::handle design,
                                        py::handle mass, py::handle penalty, double damping, py::handle x,
                                        int threads) {
  const auto y = matrix<const double>(values, "values"),
             w = matrix<const double>(weights, "weights", y.rows, y.cols);
  const regressions::Table<double> table{y.data, w.data, by_columns ? 1 : y.cols, by_columns ? y.cols : 1};
  regressions::Table<float> single{nullptr, nullptr, table.down, table.across};
  if (!single_values.is_none()) {
    single.values = matrix<const float>(single_values, "single_values", y.rows, y.cols).data;
    single.weights = matrix<const float>(single_weights, "single_weights", y.rows, y.cols).data;
  }
  const auto D = matrix<const double>(design, "design", by_columns ? y.rows : y.cols);
  const auto lines = matrix<double>(x, "x", by_columns ? y.cols : y.rows, D.cols);
  const double *masses = vector<const double>(mass, "mass", D.rows),
               *penalties = vector<const double>(penalty, "penalty");
  const Index size = extent(penalty, 0);
  require(size <= D.cols, "penalty", "has the wrong length");
  py::gil_scoped_release release;
  const auto totals =
      regressions::solve({table, single, D, penalties, size, damping, lines}, masses, threads);
  return {totals.squares, totals.decrement, totals.doubles};
}

const Submodule submodule("regressions", [](py::module_& module) { module.def("solve", solve); });

}  // namespace
}  // namespace bmfast::binding
