#include "bindings/binding.h"
#include "kernels/inverses.h"
#include "kernels/mixture.h"
#include "kernels/series.h"

namespace bmfast::binding {
namespace {

Mixture mixture_of(Arg log_heights, Arg means, Arg precisions, Index width) {
  const auto centres = matrix<const double>(means, "means", kAnySize, width);
  require(centres.rows > 0 && width > 0, "means", "is empty");
  return {vector<const double>(log_heights, "log_heights", centres.rows), centres,
          matrix<const double>(precisions, "precisions", centres.rows, width * width)};
}

double expectations(Arg table, Arg log_heights, Arg means, Arg precisions, Arg weights, Arg counts, Arg sums,
                    Arg squares, int threads) {
  const auto cells = matrix<const double>(table, "table");
  const Mixture mixture = mixture_of(log_heights, means, precisions, cells.cols);
  const Index components = mixture.means.rows;
  const double* row_weights = vector<const double>(weights, "weights", cells.rows);
  double* zeroth = vector<double>(counts, "counts", components);
  const auto first = matrix<double>(sums, "sums", components, cells.cols);
  const auto second = matrix<double>(squares, "squares", components, cells.cols * cells.cols);
  py::gil_scoped_release release;
  return add_expectations(cells, row_weights, mixture, zeroth, first, second, threads);
}

void moments(Arg table, Arg log_heights, Arg means, Arg precisions, Arg expected, Arg variances,
             int threads) {
  const auto cells = matrix<const double>(table, "table");
  const Mixture mixture = mixture_of(log_heights, means, precisions, cells.cols);
  const auto first = matrix<double>(expected, "expected", cells.rows, cells.cols);
  const auto second = matrix<double>(variances, "variances", cells.rows, cells.cols);
  py::gil_scoped_release release;
  conditional_moments(cells, mixture, first, second, threads);
}

void draw(Arg table, Arg log_heights, Arg means, Arg precisions, Arg picks, Arg drawn, int threads) {
  const auto cells = matrix<const double>(table, "table");
  const Mixture mixture = mixture_of(log_heights, means, precisions, cells.cols);
  const double* uniform = vector<const double>(picks, "picks", cells.rows);
  const auto filled = matrix<double>(drawn, "drawn", cells.rows, cells.cols);
  py::gil_scoped_release release;
  draw_gaps(cells, mixture, uniform, filled, threads);
}

void invert(Arg packed, int size, Arg log_determinants, int threads) {
  require(size > 0, "size", "is not positive");
  const auto triangles = matrix<double>(packed, "packed", Triangles::room(size));
  double* logs = vector<double>(log_determinants, "log_determinants", triangles.cols);
  py::gil_scoped_release release;
  invert_shifted(triangles, size, logs, threads);
}

void condition_series(Arg table, Arg depths, Arg weights, Arg grams, Arg filled, Arg variances, Arg counts,
                      Arg squares) {
  const auto cells = matrix<const double>(table, "table");
  const Autoregression model{vector<const int>(depths, "depths", cells.rows),
                             vector<const double>(weights, "weights", cells.rows),
                             matrix<const double>(grams, "grams")};
  const Index window = model.grams.rows * cells.cols;
  require(model.grams.cols == window * window, "grams", "has the wrong number of columns");
  for (Index t = 0; t < cells.rows; ++t) {
    const Index deepest = std::min<Index>(t > 0 ? model.depths[t - 1] + 1 : 0, model.grams.rows - 1);
    require(model.depths[t] >= 0 && model.depths[t] <= deepest, "depths", "looks back too far");
  }
  const auto first = matrix<double>(filled, "filled", cells.rows, cells.cols);
  const auto second = optional_matrix<double>(variances, "variances", cells.rows, cells.cols);
  const auto sums = optional_matrix<double>(squares, "squares", window, window);
  const double* row_counts = vector<const double>(counts, "counts", cells.rows);
  require(!sums || second, "squares", "needs the variances");
  py::gil_scoped_release release;
  SeriesGaps gaps(cells, model);
  gaps.fill(first);
  if (second) gaps.invert(second);
  if (sums) gaps.add_covariances(row_counts, sums);
}

const Submodule gaussians_module("gaussians", [](py::module_& module) {
  module.def("add_expectations", expectations);
  module.def("conditional_moments", moments);
  module.def("condition_series", condition_series);
  module.def("draw_gaps", draw);
  module.def("invert_shifted", invert);
});

}  // namespace
}  // namespace bmfast::binding
