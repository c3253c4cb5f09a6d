// Products of factors at a layout's cells, and of a matrix Z, given by its values there, with blocks.
#pragma once

#include "pass.h"

namespace bmfast {

// out = U V' at the cells
template <class T, class Layout>
void products(const Layout& layout, Matrix<const T> U, Matrix<const T> V, T* out, int threads) {
  const Side<T> v = layout.side(V, threads);
  Pass<T>(layout, {v.width, 1, 1}, threads, [&](const Batch& batch, Workspace<T>& work) {
    layout.products(batch, work.rows(0, batch, U), v, work.array(0));
    std::copy_n(work.array(0), batch.cells, out + batch.cell);
  });
}

// ZV = Z V and ZtU = Z' U; either pair may be absent.
template <class T, class Layout>
void multiply(const Layout& layout, const T* z, Matrix<const T> U, Matrix<const T> V, Matrix<T> ZV,
              Matrix<T> ZtU, int threads) {
  const Side<T> v(V, threads);
  const Index width = padded<T>(V ? V.cols : U.cols);
  const Pass<T> pass(layout, U ? Needs::scattering(width, 2, 0) : Needs{width, 2, 0}, threads,
                     [&](const Batch& batch, Workspace<T>& work) {
                       if (V) {
                         layout.gather(batch, z + batch.cell, v, work.zeroed(1, batch, width), z);
                         store_rows(work.tile(1), batch, ZV);
                       }
                       if (U) work.scatter(layout, batch, z + batch.cell, work.rows(0, batch, U), width);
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
  const Side<T> x(X, threads);
  const Pass<T> pass(layout, Needs::scattering(x.width, 1, 0), threads,
                     [&](const Batch& batch, Workspace<T>& work) {
                       T* middle = work.zeroed(0, batch, x.width);
                       layout.gather(batch, z + batch.cell, x, middle, z);
                       for (Index i = 0; i < batch.rows; ++i) {
                         const T factor = scale[batch.row + i];
                         for (Index c = 0; c < x.width; ++c) middle[i * x.width + c] *= factor;
                       }
                       work.scatter(layout, batch, z + batch.cell, middle, x.width);
                     });
  pass.reduce(out, x.width);
}

// out = Z' diag(scale) Z, at the cost of half the sum of the rows' squared lengths. Each part reads all the
// cells and sums only its own rows of the upper triangle, so there are no copies.
template <class T>
void gram_matrix(const SparseLayout& layout, const T* z, const T* scale, Matrix<T> out, int threads) {
  const Index size = layout.cols(), mean_length = layout.cells() / std::max<Index>(layout.rows(), 1);
  const int parts = count_parts(double(layout.cells()) * mean_length + double(size) * size, threads);
  std::vector<int> owners(size);
  for (Index j = 0; j < size; ++j) owners[j] = int(j % parts);
  for_each_part(parts, [&](int part) {
    for (Index j = part; j < size; j += parts) std::fill(out.row(j) + j, out.row(j) + size, T(0));
    const auto* column = layout.columns();
    for (Index i = 0; i < layout.rows(); ++i) {
      const Index end = layout.start(i + 1);
      for (Index k = layout.start(i); k < end; ++k) {
        if (owners[column[k]] != part) continue;
        T* total = out.row(column[k]);
        const T factor = scale[i] * z[k];
        total[column[k]] += factor * z[k] / 2;
#pragma GCC unroll 4
        for (Index l = k + 1; l < end; ++l) total[column[l]] += factor * z[l];
      }
    }
  });
  for_each_part(parts, [&](int part) {
    for (Index top = part * kLine<T>; top < size; top += parts * kLine<T>) {
      const Index bottom = std::min(size, top + kLine<T>);
      for (Index j = 0; j < bottom; ++j) {
        for (Index i = std::max(top, j + 1); i < bottom; ++i) out.row(i)[j] = out.row(j)[i];
      }
      for (Index i = top; i < bottom; ++i) out.row(i)[i] *= 2;
    }
  });
}

}  // namespace bmfast
