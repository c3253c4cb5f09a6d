// Products of factors at the cells, and of a matrix on the cells with blocks. Proofs use the Gram products,
// which are therefore in float64 only.
#include "kernels/products.h"

#include "bindings/cells.h"

namespace bmfast::binding {
namespace {

template <class Layout>
void define_products_on(py::class_<Layout>& type) {
  type.def("products", [](const Layout& layout, Arg U, Arg V, Arg out, int threads) {
    in_precision_of(U, [&](auto zero) {
      using T = decltype(zero);
      const Pair<const T> factors(layout, U, V);
      T* to = vector<T>(out, "out", layout.cells());
      py::gil_scoped_release release;
      products(layout, factors.left, factors.right, to, threads);
    });
  });
  type.def("multiply", [](const Layout& layout, Arg z, Arg U, Arg V, Arg ZV, Arg ZtU, int threads) {
    in_precision_of(z, [&](auto zero) {
      using T = decltype(zero);
      const T* values = vector<const T>(z, "z", layout.cells());
      const auto u = optional_matrix<const T>(U, "U", layout.rows());
      const auto v = optional_matrix<const T>(V, "V", layout.cols(), u ? u.cols : kAnySize);
      const auto left = v ? matrix<T>(ZV, "ZV", layout.rows(), v.cols) : Matrix<T>{};
      const auto right = u ? matrix<T>(ZtU, "ZtU", layout.cols(), u.cols) : Matrix<T>{};
      py::gil_scoped_release release;
      multiply(layout, values, u, v, left, right, threads);
    });
  });
  type.def("gram_product", [](const Layout& layout, Arg z, Arg scale, Arg X, Arg out, int threads) {
    const double* values = vector<const double>(z, "z", layout.cells());
    const double* scales = vector<const double>(scale, "scale", layout.rows());
    const auto block = matrix<const double>(X, "X", layout.cols());
    const auto to = matrix<double>(out, "out", block.rows, block.cols);
    py::gil_scoped_release release;
    gram_product(layout, values, scales, block, to, threads);
  });
}

}  // namespace

void define_products(DenseType& dense, SparseType& sparse) {
  define_products_on(dense);
  define_products_on(sparse);
  sparse.def("gram_matrix", [](const SparseLayout& layout, Arg z, Arg scale, Arg out, int threads) {
    const double* values = vector<const double>(z, "z", layout.cells());
    const double* scales = vector<const double>(scale, "scale", layout.rows());
    const auto to = matrix<double>(out, "out", layout.cols(), layout.cols());
    py::gil_scoped_release release;
    gram_matrix(layout, values, scales, to, threads);
  });
}

}  // namespace bmfast::binding
