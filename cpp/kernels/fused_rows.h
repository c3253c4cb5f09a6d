// The squared loss and its gradient on sparse cells, in one visit to each.
//
// The time goes on moving the columns' vectors through the caches. So each is used for the product and
// for both gradients while it is in the L1 cache, and each part keeps v_j and its gradient side by side.
#pragma once

#include "squared_row.h"

namespace bmfast::fused_rows {

// Two values for each column and each unit of rank.
template <class T>
Needs needs(Index rank) {
  return {whole_lines<T>(rank), 2, 0, 2 * whole_lines<T>(rank)};
}

// Whether value_gradient below is faster than the general kernel. A part's columns must fit in the L3 cache.
template <class T>
bool suits(const SparseLayout& layout, const Data<T>& data, Index rank, int threads) {
  constexpr Index kMostBytes = 32 << 20;
  const Needs wanted = needs<T>(rank);
  return squared_row::suits(layout, data, rank) &&
         layout.cols() * wanted.per_column * Index(sizeof(T)) <= kMostBytes &&
         useful_parts(layout, wanted, threads) <= affordable_copies(layout, wanted);
}

// Returns f(U V'), with GV = G V and GtU = G' U
template <class T>
double value_gradient(const SparseLayout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                      Matrix<T> GV, Matrix<T> GtU, int threads) {
  const Index rank = U.cols, width = whole_lines<T>(rank);
  const Pass<T> pass(layout, needs<T>(rank), threads, [&](const Batch& batch, Workspace<T>& work) {
    T* table = work.per_column.data();
    const squared_row::Arrays<T> arrays{work.tile(0), work.tile(1), table, nullptr};
    if (work.batches_done == 0) copy_rows(V.data, rank, table, 2 * width, V.rows, rank);
    for (Index i = batch.row; i < batch.row + batch.rows; ++i) {
      work.sums[0] += squared_row::add<true>(layout, data, i, U, GV, arrays);
    }
  });
  pass.reduce(GtU, 2 * width, width);
  return pass.sum(0) / 2;
}

}  // namespace bmfast::fused_rows
