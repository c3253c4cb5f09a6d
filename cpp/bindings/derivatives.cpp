// A loss on the cells and its derivatives, in U's precision.
#include "bindings/cells.h"
#include "kernels/residual.h"

namespace bmfast::binding {
namespace {

template <class Layout>
void define_derivatives_on(py::class_<Layout>& type) {
  type.def("value_gradient",
           [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg GV, Arg GtU, Arg z, int threads) {
             return in_precision_of(U, [&](auto zero) {
               using T = decltype(zero);
               const auto f = data_of<T>(layout, data);
               const Pair<const T> at(layout, U, V);
               const Pair<T> out = GV.is_none() ? Pair<T>() : Pair<T>(layout, GV, GtU, at.left.cols);
               T* derivatives = optional_vector<T>(z, "z", layout.cells());
               py::gil_scoped_release release;
               return value_gradient(layout, f, at.left, at.right, out.left, out.right, derivatives, threads);
             });
           });
  type.def("hessian_vector", [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg A, Arg B, Arg left,
                                Arg right, int threads) {
    in_precision_of(U, [&](auto zero) {
      using T = decltype(zero);
      const auto f = data_of<T>(layout, data);
      const Pair<const T> at(layout, U, V), along(layout, A, B, at.left.cols);
      const Pair<T> out(layout, left, right, at.left.cols);
      py::gil_scoped_release release;
      hessian_vector(layout, f, at.left, at.right, along.left, along.right, out.left, out.right, threads);
    });
  });
  type.def("hessian_form", [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg A, Arg B, int threads) {
    return in_precision_of(U, [&](auto zero) {
      using T = decltype(zero);
      const auto f = data_of<T>(layout, data);
      const Pair<const T> at(layout, U, V), along(layout, A, B, at.left.cols);
      py::gil_scoped_release release;
      return hessian_form(layout, f, at.left, at.right, along.left, along.right, threads);
    });
  });
  type.def("curvature", [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg L, Arg R, int threads) {
    return in_precision_of(U, [&](auto zero) {
      using T = decltype(zero);
      const auto f = data_of<T>(layout, data);
      const Pair<const T> at(layout, U, V), along(layout, L, R);
      py::gil_scoped_release release;
      return curvature(layout, f, at.left, at.right, along.left, along.right, threads);
    });
  });
  type.def("hessian_diagonal",
           [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg left, Arg right, int threads) {
             in_precision_of(U, [&](auto zero) {
               using T = decltype(zero);
               const auto f = data_of<T>(layout, data);
               const Pair<const T> at(layout, U, V);
               const Pair<T> out(layout, left, right, at.left.cols);
               py::gil_scoped_release release;
               hessian_diagonal(layout, f, at.left, at.right, out.left, out.right, threads);
             });
           });
}

// The data of a symmetric kernel, which reads only the lower triangle.
template <class T>
Data<T> symmetric_data(const DenseLayout& layout, const py::tuple& data) {
  const auto f = data_of<T>(layout, data);
  require(layout.rows() == layout.cols() && f.plain_squares(), "data",
          "must be a square matrix with the squared loss");
  return f;
}

void define_symmetric(DenseType& type) {
  type.def("symmetric_value_gradient",
           [](const DenseLayout& layout, py::tuple data, Arg U, Arg GU, int threads) {
             return in_precision_of(U, [&](auto zero) {
               using T = decltype(zero);
               const auto f = symmetric_data<T>(layout, data);
               const auto u = matrix<const T>(U, "U", layout.rows());
               const auto to = matrix<T>(GU, "GU", u.rows, u.cols);
               py::gil_scoped_release release;
               return strips::value_gradient(f, u, u, to, to, threads, true);
             });
           });
  type.def("symmetric_hessian_vector",
           [](const DenseLayout& layout, py::tuple data, Arg U, Arg D, Arg out, int threads) {
             in_precision_of(U, [&](auto zero) {
               using T = decltype(zero);
               const auto f = symmetric_data<T>(layout, data);
               const Pair<const T> factors(layout, U, D);
               const auto to = matrix<T>(out, "out", layout.rows(), factors.left.cols);
               py::gil_scoped_release release;
               strips::symmetric_hessian_vector(f, factors.left, factors.right, to, threads);
             });
           });
  type.def("symmetric_hessian_form",
           [](const DenseLayout& layout, py::tuple data, Arg U, Arg D, int threads) {
             return in_precision_of(U, [&](auto zero) {
               using T = decltype(zero);
               const auto f = symmetric_data<T>(layout, data);
               const Pair<const T> factors(layout, U, D);
               py::gil_scoped_release release;
               return strips::symmetric_hessian_form(f, factors.left, factors.right, threads);
             });
           });
}

}  // namespace

void define_derivatives(DenseType& dense, SparseType& sparse) {
  define_derivatives_on(dense);
  define_derivatives_on(sparse);
  define_symmetric(dense);
}

}  // namespace bmfast::binding
