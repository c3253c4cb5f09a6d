// Products with a dense Hermitian matrix, which read only its lower triangle, and that once.
//
// A complex number is a pair of doubles. Each row of the triangle L takes two real inner products, which give
// the parts of L x, and is added to two sums, p = L^T Re x and q = L^T Im x, from which L' x is conj(p - i
// q).
#pragma once

#include "sensing.h"

namespace bmfast::hermitian {

inline constexpr int kRows = 4;  // that share each load and store

// For the band of rows from `first`. `x` holds conj(x) and then i conj(x), and `sums` holds p and then q.
// Meanwhile it fetches the band from row `ahead`.
[[gnu::noinline, gnu::flatten]] inline void add_band(Matrix<const double> L, Index first, Index ahead,
                                                     const double* x, double* sums) {
  using P = Pack<double>;
  const Index length = L.cols;
  const double *rows = L.row(first), *turned = x + length;
  P real[kRows], imaginary[kRows], own[kRows][2];
  for (int i = 0; i < kRows; ++i) {
    real[i] = imaginary[i] = 0.0;
    own[i][0] = x[2 * (first + i)], own[i][1] = turned[2 * (first + i)];
  }
  for (Index j = 0; j < 2 * (first + kRows); j += kLanes<double>) {
    P p = P::load(sums + j), q = P::load(sums + length + j);
    for (int i = 0; i < kRows; ++i) {
      prefetch(L.data, (ahead + i) * length + j, 1);
      const P entries = P::load(rows + i * length + j);
      real[i] = madd(entries, P::load(x + j), real[i]);
      imaginary[i] = madd(entries, P::load(turned + j), imaginary[i]);
      p = madd(entries, own[i][0], p), q = madd(entries, own[i][1], q);
    }
    p.store(sums + j), q.store(sums + length + j);
  }
  for (int i = 0; i < kRows; ++i) {
    sums[2 * (first + i)] += sum(real[i]), sums[length + 2 * (first + i)] += sum(imaginary[i]);
  }
}

// out = (L + L') X. L is square and 0 above its diagonal, and zeros pad it to a multiple of kRows.
inline void multiply(Matrix<const double> L, Matrix<const double> X, Matrix<double> out, int threads) {
  const Index width = X.cols / 2, stride = 2 * L.cols, bands = L.rows / kRows;
  const Buffer<double> vectors(width * stride), sums(width * stride);
  for (Index c = 0; c < width; ++c) {
    double *x = &vectors[c * stride], *turned = x + L.cols;
    for (Index i = 0; i < X.rows; ++i) {
      x[2 * i] = turned[2 * i + 1] = X.row(i)[2 * c];
      x[2 * i + 1] = -(turned[2 * i] = X.row(i)[2 * c + 1]);
    }
  }
  // Short and long bands come in turn, which balances the parts.
  const auto first = [bands](Index k) { return kRows * (k % 2 ? bands - 1 - k / 2 : k / 2); };
  const int parts = count_parts(2.0 * L.rows * L.cols * width, threads);
  sensing::accumulate(bands, 1, parts, sums.data(), width * stride, [&](int, Index k, Index, double* total) {
    for (Index c = 0; c < width; ++c)
      add_band(L, first(k), first(k + 2), &vectors[c * stride], total + c * stride);
  });
  for (Index c = 0; c < width; ++c) {
    const double *p = &sums[c * stride], *q = p + L.cols;
    for (Index i = 0; i < X.rows; ++i) {
      out.row(i)[2 * c] = p[2 * i] + q[2 * i + 1], out.row(i)[2 * c + 1] = q[2 * i] - p[2 * i + 1];
    }
  }
}

}  // namespace bmfast::hermitian
