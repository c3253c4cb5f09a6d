#include "kernels/ranking.h"

#include "bindings/binding.h"

namespace bmfast::binding {
namespace {

// The kernel sorts by lengths and scores, which a NaN would leave without an order.
Matrix<const double> finite_matrix(Arg array, const char* name, Index cols = kAnySize) {
  const auto view = matrix<const double>(array, name, kAnySize, cols);
  require(Eigen::Map<const Eigen::ArrayXd>(view.data, view.rows * view.cols).allFinite(), name,
          "must be finite");
  return view;
}

Catalogue catalogue_of(Arg items) {
  const auto view = finite_matrix(items, "items");
  require(view.cols > 0 && view.rows <= std::numeric_limits<Catalogue::Item>::max(), "items",
          "has the wrong shape");
  py::gil_scoped_release release;
  return Catalogue(view);
}

void best(const Catalogue& catalogue, Arg queries, Arg starts, Arg ends, Arg excluded, Arg allowed, Arg found,
          Arg scores, int threads) {
  const auto asked = finite_matrix(queries, "queries", catalogue.width());
  const Excluded barred{vector<const Index>(starts, "starts", asked.rows),
                        vector<const Index>(ends, "ends", asked.rows),
                        vector<const Catalogue::Item>(excluded, "excluded")};
  for (Index q = 0, count = extent(excluded, 0); q < asked.rows; ++q) {
    require(0 <= barred.starts[q] && barred.starts[q] <= barred.ends[q] && barred.ends[q] <= count,
            "starts and ends", "must be ranges of excluded");
  }
  const bool* marks = optional_vector<const bool>(allowed, "allowed", catalogue.size());
  const auto items = matrix<Catalogue::Item>(found, "found", asked.rows);
  const auto values = matrix<double>(scores, "scores", asked.rows, items.cols);
  py::gil_scoped_release release;
  catalogue.best(asked, barred, marks, items, values, threads);
}

const Submodule ranking_module("ranking", [](py::module_& module) {
  py::class_<Catalogue>(module, "Catalogue", py::module_local())
      .def(py::init(&catalogue_of), py::keep_alive<1, 2>())
      .def("best", best);
});

}  // namespace
}  // namespace bmfast::binding
