// The squared loss and its gradient on one sparse row, four cells at a time.
//
// Each column's vector serves the product and then the gradient while it is in the L1 cache. With `Scatter`,
// the column's own gradient follows its vector in the table and is added to as well. Without it, the weighted
// residuals are written out.
#pragma once

#include "pass.h"

namespace bmfast::squared_row {

using Column = SparseLayout::Column;

template <class T>
using Four = Eigen::Array<T, 4, 1>;

inline constexpr Index kAhead = 8;        // cells by which a prefetch leads
inline constexpr int kUnrolledLines = 4;  // up to this width, a loop's own cost matters

// Whether little is lost by padding the rank to whole lines and each row to four cells.
template <class T>
bool suits(const SparseLayout& layout, const Data<T>& data, Index rank) {
  constexpr Index kShortestRows = 8;
  return data.plain_squares() && rank > 0 && 4 * rank >= 3 * whole_lines<T>(rank) &&
         layout.cells() >= kShortestRows * layout.rows();
}

// Vectors are padded with zeros to whole lines.
template <class T>
struct Arrays {
  T *u, *g;  // room for the row's vector and its gradient
  T* table;  // the columns' vectors
  T* z;      // without `Scatter`, room for the row's residuals and three more
};

// Adds the terms of four cells, the first of which is the row's k-th, and returns twice their losses. Each of
// its two loops fetches two of the `later` columns, so that the outer caches are never idle.
template <bool Scatter, class T, class Width>
[[gnu::always_inline]] inline Four<T> add_cells(Index k, const Column* column, const Column* later,
                                                const Four<T>& y, const Four<T>& w, Width width,
                                                const Arrays<T> to) {
  using P = Pack<T>;
  constexpr int kVectors = kLine<T> / kLanes<T>;
  const Index stride = Scatter ? 2 * width : width;
  T* v[4];
  const T* ahead[4];
  P dots[2][4];
  for (int l = 0; l < 4; ++l) {
    v[l] = to.table + column[l] * stride, ahead[l] = to.table + later[l] * stride;
    dots[0][l] = dots[1][l] = T(0);
  }
  for (Index line = 0; line < width; line += kLine<T>) {
    prefetch(ahead[0], line, 1), prefetch(ahead[1], line, 1);
    for (int c = 0; c < kVectors; ++c) {
      const Index at = line + c * kLanes<T>;
      const P own = P::load(to.u + at);
      for (int l = 0; l < 4; ++l) dots[c % 2][l] = madd(own, P::load(v[l] + at), dots[c % 2][l]);
    }
  }
  P z[4];
  for (int l = 0; l < 4; ++l) z[l] = dots[0][l] + dots[1][l];
  Four<T> x;
  store_sums(z[0], z[1], z[2], z[3], x.data());
  const Four<T> residuals = x - y, weighted = w * residuals;
  if constexpr (!Scatter) Four<T>::Map(to.z + k) = weighted;
  for (int l = 0; l < 4; ++l) z[l] = weighted[l];
  for (Index line = 0; line < width; line += kLine<T>) {
    prefetch(ahead[2], line, 1), prefetch(ahead[3], line, 1);
    P own[kVectors], sums[kVectors];
    for (int c = 0; c < kVectors; ++c) {
      own[c] = P::load(to.u + line + c * kLanes<T>), sums[c] = P::load(to.g + line + c * kLanes<T>);
    }
#pragma GCC unroll 4
    for (int l = 0; l < 4; ++l) {
      for (int c = 0; c < kVectors; ++c) {
        T* at = v[l] + line + c * kLanes<T>;
        sums[c] = madd(z[l], P::load(at), sums[c]);
        if constexpr (Scatter) madd(z[l], own[c], P::load(at + width)).store(at + width);
      }
    }
    for (int c = 0; c < kVectors; ++c) sums[c].store(to.g + line + c * kLanes<T>);
  }
  return weighted * residuals;
}

// The same for a whole row. Its last group is filled up with its last cell, at no weight.
template <bool Scatter, class T, class Width>
[[gnu::noinline, gnu::flatten]] double add_groups(Index count, const Column* column, const T* y, const T* w,
                                                  Width width, const Arrays<T> to) {
  Eigen::Array4d total = Eigen::Array4d::Zero();
  Index k = 0;
  for (; k + 4 <= count; k += 4) {
    const Four<T> weights = w ? Four<T>(Four<T>::Map(w + k)) : Four<T>(Four<T>::Ones());
    total +=
        add_cells<Scatter, T>(k, column + k, column + k + kAhead, Four<T>::Map(y + k), weights, width, to)
            .template cast<double>();
  }
  if (k == count) return total.sum();
  Column columns[4];
  Four<T> observed, weights;
  for (int l = 0; l < 4; ++l) {
    const Index cell = std::min(k + l, count - 1);
    columns[l] = column[cell], observed[l] = y[cell], weights[l] = T(k + l < count) * (w ? w[cell] : 1);
  }
  return total.sum() +
         add_cells<Scatter>(k, columns, column + count + kAhead - 4, observed, weights, width, to).sum();
}

// Sets row i of GV = G V, and returns twice the row's loss.
template <bool Scatter, class T>
double add(const SparseLayout& layout, const Data<T>& data, Index i, Matrix<const T> U, Matrix<T> GV,
           const Arrays<T>& arrays) {
  const Index rank = U.cols, width = whole_lines<T>(rank), first = layout.start(i);
  prefetch(U.row(i), rank, rank), prefetch(GV.row(i), 0, rank);
  std::copy_n(U.row(i), rank, arrays.u), std::fill_n(arrays.g, width, T(0));
  double total = 0;
  const auto run = [&](auto values) {
    total = add_groups<Scatter>(layout.start(i + 1) - first, layout.columns() + first, data.y + first,
                                data.w ? data.w + first : nullptr, values, arrays);
  };
  if (!Scatter || width > kUnrolledLines * kLine<T>) {
    run(width);
  } else if constexpr (Scatter) {
    with_constant<kUnrolledLines>(width / kLine<T>, [&](auto lines) {
      run(std::integral_constant<Index, decltype(lines)::value * kLine<T>>{});
    });
  }
  std::copy_n(arrays.g, rank, GV.row(i));
  return total;
}

}  // namespace bmfast::squared_row
