// The passes of an alternating sweep, in U's precision.
#include "kernels/sweep.h"

#include "bindings/cells.h"

namespace bmfast::binding {
namespace {

template <class T, class Layout>
Pair<const T> padded_pair(const Layout& layout, Arg U, Arg V) {
  const Pair<const T> pair(layout, U, V);
  require(pair.left.cols == padded<T>(pair.left.cols) && pair.left.cols > 1, "U",
          "is not padded to whole vectors");
  return pair;
}

template <class Layout>
void define_sweep_on(py::class_<Layout>& type) {
  const auto update = [](const Layout& layout, py::tuple data, Arg per_row, Arg per_column, double momentum,
                         Arg U, Arg previous, Arg V, Arg GtU, Arg mass, Arg kept, int threads, Arg centre,
                         Arg gram) {
    return in_precision_of(U, [&](auto zero) {
      using T = decltype(zero);
      const auto f = data_of<T>(layout, data);
      const auto at = padded_pair<T>(layout, U, V);
      const Pair<T> out(layout, previous, GtU, at.left.cols);
      const auto rows = matrix<const T>(per_row, "per_row", 2, layout.rows());
      const auto cols = matrix<const T>(per_column, "per_column", 3, at.left.cols);
      RowModel<T> model{rows.row(0), rows.row(1), cols.row(0), cols.row(1), cols.row(2), T(momentum)};
      model.centre = optional_matrix<const T>(centre, "centre", layout.rows(), at.left.cols).data;
      model.gram = optional_matrix<const T>(gram, "gram", at.left.cols, at.left.cols).data;
      T* masses = vector<T>(mass, "mass", layout.rows());
      T* keep = optional_vector<T>(kept, "kept", layout.cells());
      py::gil_scoped_release release;
      const RowTotals totals =
          update_rows(layout, f, model, at.left, out.left, at.right, out.right, masses, keep, threads);
      return std::make_tuple(totals.loss, totals.penalty, totals.decrement);
    });
  };
  const py::arg unnamed;
  type.def("update_rows", update, unnamed, unnamed, unnamed, unnamed, unnamed, unnamed, unnamed, unnamed,
           unnamed, unnamed, unnamed, py::arg("centre") = py::none(), py::arg("gram") = py::none());
  type.def("column_curvature",
           [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg D, Arg kept, Arg out, int threads) {
             in_precision_of(U, [&](auto zero) {
               using T = decltype(zero);
               const auto f = data_of<T>(layout, data);
               const auto at = padded_pair<T>(layout, U, V);
               const auto direction = matrix<const T>(D, "D", layout.cols(), at.left.cols);
               const T* keep = optional_vector<const T>(kept, "kept", layout.cells());
               const auto to = matrix<T>(out, "out", 3, layout.cols());
               py::gil_scoped_release release;
               column_curvature(layout, f, at.left, at.right, direction, keep, to, threads);
             });
           });
  type.def("term_curvature",
           [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg kept, Arg out, int threads) {
             in_precision_of(U, [&](auto zero) {
               using T = decltype(zero);
               const auto f = data_of<T>(layout, data);
               const auto at = padded_pair<T>(layout, U, V);
               const T* keep = optional_vector<const T>(kept, "kept", layout.cells());
               double* to = vector<double>(out, "out", at.left.cols);
               py::gil_scoped_release release;
               term_curvature(layout, f, at.left, at.right, keep, to, threads);
             });
           });
}

}  // namespace

void define_sweep(DenseType& dense, SparseType& sparse) {
  define_sweep_on(dense);
  define_sweep_on(sparse);
}

}  // namespace bmfast::binding
