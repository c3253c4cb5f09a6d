// Products of factors at a layout's cells, and of a matrix Z, given by its values there, with blocks.
#pragma once

#include "kernels/pass.h"

namespace bmfast {

// out = U V' at the cells
template <class T, class Layout>
void products(const Layout& layout, Matrix<const T> U, Matrix<const T> V, T* out, int threads) {
  const Side<T> v = layout.side(V);
  Pass<T>(layout, {v.width, 1, 1}, threads, [&](const Batch& batch, Workspace<T>& work) {
    layout.products(batch, work.rows(0, batch, U), v, work.array(0));
    std::copy_n(work.array(0), batch.cells, out + batch.cell);
  });
}

// ZV = Z V and ZtU = Z' U; either pair may be absent.
template <class T, class Layout>
void multiply(const Layout& layout, const T* z, Matrix<const T> U, Matrix<const T> V, Matrix<T> ZV,
              Matrix<T> ZtU, int threads) {
  const Side<T> v(V);
  const Index width = padded<T>(V ? V.cols : U.cols);
  const Pass<T> pass(
      layout, {width, 2, 0, U ? width : 0}, threads, [&](const Batch& batch, Workspace<T>& work) {
        if (V) {
          layout.gather(batch, z + batch.cell, v, work.zeroed(1, batch, width), z);
          store_rows(work.tile(1), batch, ZV);
        }
        if (U) layout.scatter(batch, z + batch.cell, work.rows(0, batch, U), width, work.per_column.data());
      });
  if (U) pass.reduce(ZtU, width);
}

// total += Z' diag(scale) Z x, over a batch's rows
template <class T>
void gram_vector(const SparseLayout& layout, const Batch batch, const T* z, const T* scale, const T* x,
                 T* total) {
  const auto* column = layout.columns();
  for (Index i = batch.row; i < batch.row + batch.rows; ++i) {
    const Index begin = layout.start(i), end = layout.start(i + 1), whole = end - (end - begin) % 4;
    T sums[4] = {};
    for (Index k = begin; k < whole; k += 4) {
      prefetch(z, k + 512, 1), prefetch(column, k + 512, 1);
      for (int l = 0; l < 4; ++l) sums[l] += z[k + l] * x[column[k + l]];
    }
    for (Index k = whole; k < end; ++k) sums[0] += z[k] * x[column[k]];
    const T middle = (sums[0] + sums[1] + (sums[2] + sums[3])) * scale[i];
#pragma GCC unroll 4
    for (Index k = begin; k < end; ++k) total[column[k]] += middle * z[k];
  }
}

// out = Z' diag(scale) Z X, reading Z once
template <class T, class Layout>
void gram_product(const Layout& layout, const T* z, const T* scale, Matrix<const T> X, Matrix<T> out,
                  int threads) {
  if constexpr (std::is_same_v<Layout, SparseLayout>) {
    // Lanczos steps: padding one vector to a whole register would multiply the memory that they touch.
    if (X.cols == 1) {
      const Pass<T> pass(layout, {1, 0, 0, 1}, threads, [&](const Batch& batch, Workspace<T>& work) {
        gram_vector(layout, batch, z, scale, X.data, work.per_column.data());
      });
      return pass.reduce(out, 1);
    }
  }
  const Side<T> x(X);
  const Pass<T> pass(layout, {x.width, 1, 0, x.width}, threads, [&](const Batch& batch, Workspace<T>& work) {
    T* middle = work.zeroed(0, batch, x.width);
    layout.gather(batch, z + batch.cell, x, middle, z);
    for (Index i = 0; i < batch.rows; ++i) {
      const T factor = scale[batch.row + i];
      for (Index c = 0; c < x.width; ++c) middle[i * x.width + c] *= factor;
    }
    layout.scatter(batch, z + batch.cell, middle, x.width, work.per_column.data());
  });
  pass.reduce(out, x.width);
}

// out = Z' diag(scale) Z, at the cost of half the sum of the rows' squared lengths
template <class T>
void gram_matrix(const SparseLayout& layout, const T* z, const T* scale, Matrix<T> out, int threads) {
  const Index size = layout.cols();
  const Pass<T> pass(layout, {size / 16, 0, 0, size}, threads, [&](const Batch& batch, Workspace<T>& work) {
    const auto* column = layout.columns();
    for (Index i = batch.row; i < batch.row + batch.rows; ++i) {
      const Index end = layout.start(i + 1);
      for (Index k = layout.start(i); k < end; ++k) {
        T* total = work.per_column.data() + column[k] * size;
        const T factor = scale[i] * z[k];
        total[column[k]] += factor * z[k] / 2;
        for (Index l = k + 1; l < end; ++l) total[column[l]] += factor * z[l];
      }
    }
  });
  pass.reduce(out, size);
  for (Index i = 0; i < size; ++i) {
    for (Index j = i; j < size; ++j) out.row(j)[i] = out.row(i)[j] += out.row(j)[i];
  }
}

}  // namespace bmfast
