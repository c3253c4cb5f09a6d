// What the bindings of the kernels on cells share. The kernels are methods of the two layouts.
#pragma once

#include "bindings/loss_spec.h"
#include "kernels/dense_layout.h"
#include "kernels/pass.h"

namespace bmfast::binding {

using DenseType = py::class_<DenseLayout>;
using SparseType = py::class_<SparseLayout>;

// Each adds the methods in the file of its name.
void define_products(DenseType& dense, SparseType& sparse);
void define_derivatives(DenseType& dense, SparseType& sparse);
void define_sweep(DenseType& dense, SparseType& sparse);

// Python passes (loss, y, weights or None, listed cells or None).
template <class T, class Layout>
Data<T> data_of(const Layout& layout, const py::tuple& data) {
  require(data.size() == 4, "data", "must be (loss, y, weights, listed)");
  const SparseLayout* listed = data[3].cast<const SparseLayout*>();
  if (listed) {
    require(std::is_same_v<Layout, DenseLayout> && listed->rows() == layout.rows() &&
                listed->cols() == layout.cols(),
            "listed", "needs a dense layout of the same shape");
  }
  const Index count = listed ? listed->cells() : layout.cells();
  return {loss_spec(data[0]), vector<const T>(data[1], "y", count),
          optional_vector<const T>(data[2], "weights", count), listed};
}

// A pair of arrays with the layout's row counts and one width.
template <class T>
struct Pair {
  Matrix<T> left, right;

  template <class Layout>
  Pair(const Layout& layout, Arg first, Arg second, Index width = kAnySize)
      : left(matrix<T>(first, "the rows' array", layout.rows(), width)),
        right(matrix<T>(second, "the columns' array", layout.cols(), left.cols)) {}
  Pair() = default;
};

}  // namespace bmfast::binding
