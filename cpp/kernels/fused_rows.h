// The squared loss and its gradient on sparse cells, four cells at a time.
//
// The time goes on moving the columns' vectors through the caches. So each is used for the product and
// for both gradients while it is in the L1 cache, and each part keeps v_j and its gradient side by side.
#pragma once

#include "kernels/pass.h"

namespace bmfast::fused_rows {

// Two values for each column and each unit of rank.
template <class T>
Needs needs(Index rank) {
  return {whole_lines<T>(rank), 2, 0, 2 * whole_lines<T>(rank)};
}

// Whether value_gradient below is faster than the general kernel. A part's columns
// must fit in the L3 cache, and it pads the rank to whole lines and each row to four cells.
template <class T>
bool suits(const SparseLayout& layout, const Data<T>& data, Index rank, int threads) {
  constexpr Index kMostBytes = 32 << 20, kShortestRows = 8;
  const Needs wanted = needs<T>(rank);
  return data.plain_squares() && 4 * rank >= 3 * wanted.width && rank > 0 &&
         layout.cells() >= kShortestRows * layout.rows() &&
         layout.cols() * wanted.per_column * Index(sizeof(T)) <= kMostBytes &&
         useful_parts(layout, wanted, threads) <= affordable_copies(layout, wanted);
}

template <class T>
using Four = Eigen::Array<T, 4, 1>;

// Adds four cells' terms to their row's gradient g and to those in `table`, and returns twice their losses.
// Meanwhile it fetches the vectors of the `next` four columns.
template <class T>
[[gnu::always_inline]] inline Four<T> add_cells(const SparseLayout::Column* column,
                                                const SparseLayout::Column* next, const Four<T>& y,
                                                const Four<T>& w, Index width, const T* u, T* g, T* table) {
  using P = Pack<T>;
  constexpr int kVectors = kLine<T> / kLanes<T>;
  T* v[4];
  P z[4];
  for (int l = 0; l < 4; ++l) v[l] = table + column[l] * 2 * width, z[l] = T(0);
  for (Index line = 0; line < width; line += kLine<T>) {
    for (int c = 0; c < kVectors; ++c) {
      const P own = P::load(u + line + c * kLanes<T>);
      for (int l = 0; l < 4; ++l) z[l] = madd(own, P::load(v[l] + line + c * kLanes<T>), z[l]);
    }
  }
  Four<T> x;
  store_sums(z[0], z[1], z[2], z[3], x.data());
  const Four<T> residuals = x - y, weighted = w * residuals;
  const T* ahead[4];
  for (int l = 0; l < 4; ++l) z[l] = weighted[l], ahead[l] = table + next[l] * 2 * width;
  for (Index line = 0; line < width; line += kLine<T>) {
    P own[kVectors], sums[kVectors];
    for (int c = 0; c < kVectors; ++c) {
      own[c] = P::load(u + line + c * kLanes<T>), sums[c] = P::load(g + line + c * kLanes<T>);
    }
#pragma GCC unroll 4
    for (int l = 0; l < 4; ++l) {
      prefetch(reinterpret_cast<std::uintptr_t>(ahead[l] + line));
      for (int c = 0; c < kVectors; ++c) {
        T* at = v[l] + line + c * kLanes<T>;
        sums[c] = madd(z[l], P::load(at), sums[c]);
        madd(z[l], own[c], P::load(at + width)).store(at + width);
      }
    }
    for (int c = 0; c < kVectors; ++c) sums[c].store(g + line + c * kLanes<T>);
  }
  return weighted * residuals;
}

// The same for a whole row. Its last group is filled up with its last cell, at no weight.
template <class T>
[[gnu::noinline, gnu::flatten]] double add_row(Index count, const SparseLayout::Column* column, const T* y,
                                               const T* w, Index width, const T* u, T* g, T* table) {
  Eigen::Array4d total = Eigen::Array4d::Zero();
  Index k = 0;
  for (; k + 4 <= count; k += 4) {
    const Four<T> weights = w ? Four<T>(Four<T>::Map(w + k)) : Four<T>(Four<T>::Ones());
    total += add_cells<T>(column + k, column + k + 4, Four<T>::Map(y + k), weights, width, u, g, table)
                 .template cast<double>();
  }
  if (k == count) return total.sum();
  SparseLayout::Column columns[4];
  Four<T> observed, weights;
  for (int l = 0; l < 4; ++l) {
    const Index cell = std::min(k + l, count - 1);
    columns[l] = column[cell], observed[l] = y[cell], weights[l] = T(k + l < count) * (w ? w[cell] : 1);
  }
  return total.sum() + add_cells(columns, column + count, observed, weights, width, u, g, table).sum();
}

// Returns f(U V'), with GV = G V and GtU = G' U
template <class T>
double value_gradient(const SparseLayout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                      Matrix<T> GV, Matrix<T> GtU, int threads) {
  const Index rank = U.cols, width = whole_lines<T>(rank);
  const Pass<T> pass(layout, needs<T>(rank), threads, [&](const Batch& batch, Workspace<T>& work) {
    T *table = work.per_column.data(), *u = work.tile(0), *g = work.tile(1);
    if (work.batches_done == 0) copy_rows(V.data, rank, table, 2 * width, V.rows, rank);
    for (Index i = batch.row; i < batch.row + batch.rows; ++i) {
      const Index first = layout.start(i);
      std::copy_n(U.row(i), rank, u), std::fill_n(g, width, T(0));
      work.sums[0] += add_row(layout.start(i + 1) - first, layout.columns() + first, data.y + first,
                              data.w ? data.w + first : nullptr, width, u, g, table);
      std::copy_n(g, rank, GV.row(i));
    }
  });
  pass.reduce(GtU, 2 * width, width);
  return pass.sum(0) / 2;
}

}  // namespace bmfast::fused_rows
