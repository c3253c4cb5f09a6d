#include "kernels/regressions.h"

#include "bindings/binding.h"
#include "kernels/chain.h"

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

void solve_rows(Arg starts, Arg columns, Arg weights, Arg design, Arg ridges, Arg links, Arg linked, Arg x,
                Index stretch, int threads) {
  const auto D = matrix<const double>(design, "design");
  const auto solutions = matrix<double>(x, "x", kAnySize, D.cols);
  const Index rows = solutions.rows;
  require(rows > 0 && D.cols > 0, "x", "is empty");
  require(stretch > 0, "stretch", "is not positive");
  const Index* firsts = vector<const Index>(starts, "starts", rows + 1);
  require(firsts[0] == 0 && std::is_sorted(firsts, firsts + rows + 1), "starts", "does not rise from 0");
  const int* places = vector<const int>(columns, "columns", firsts[rows]);
  const auto is_inside = [&](int place) { return 0 <= place && place < D.rows; };
  require(std::all_of(places, places + firsts[rows], is_inside), "columns", "is outside the design");
  const Chain chain{firsts,
                    places,
                    vector<const double>(weights, "weights", firsts[rows]),
                    D,
                    matrix<const double>(ridges, "ridges", rows, D.cols),
                    optional_vector<const double>(links, "links", rows),
                    vector<const double>(linked, "linked", D.cols)};
  py::gil_scoped_release release;
  solve_chain(chain, solutions, stretch, threads);
}

const Submodule regressions_module("regressions", [](py::module_& module) {
  module.def("solve", solve);
  module.def("solve_chain", solve_rows);
});

}  // namespace
}  // namespace bmfast::binding
