// A dense sensing operator in 16-bit integers. A pass is limited by the memory's speed, and this copy has a
// quarter of float64's bytes, or an eighth if only each matrix's symmetric part is kept.
//
// With `half` words in a row, word j is value j plus 2^16 times value half + j. Converting the word to a
// float gives the second value, and shifting it first gives the other, both times 2^16.
#pragma once

#include "sensing.h"

namespace bmfast::quantised {

using Word = std::int32_t;
inline constexpr Index kWordsPerLine = 16;  // a row has whole cache lines
inline constexpr int kRows = 4;             // that share each load of x or g

// to = the lower triangle of (A + A') / 2, row by row. Meanwhile it fetches the matrix that follows A.
template <class Stored>
void symmetric_part(const Stored* A, Index side, double* to) {
  for (Index i = 0; i < side; to += ++i) {
    prefetch(A, (side + i) * side, side);
    for (Index j = 0; j <= i; ++j) to[j] = 0.5 * A[i * side + j] + 0.5 * A[j * side + i];
  }
}

// Rounds 2 * half values. Returns what one unit of a converted word stands for.
inline double round_row(const double* values, Index half, Word* words) {
  constexpr double kLargest = 32767, kNegligible = 1e-300;
  const double largest = Eigen::Map<const Eigen::ArrayXd>(values, 2 * half).abs().maxCoeff();
  const double factor = largest > kNegligible ? kLargest / largest : 0;
  // The cast rounds towards zero, so its argument is made positive.
  const auto rounded = [factor](double value) { return Word(value * factor + 32768.5) - 32768; };
  for (Index j = 0; j < half; ++j) words[j] = rounded(values[j]) + 65536 * rounded(values[half + j]);
  return largest / kLargest / 65536;
}

// Row k of `words`, converted and times scales[k], is about row k of A, followed by zeros. If `side` is not
// 0, each row of A is a square matrix with that side, and its `symmetric_part` is taken.
template <class Stored>
void pack(Matrix<const Stored> A, Index side, Matrix<Word> words, double* scales, int threads) {
  const int parts = count_parts(kEntryWork * A.rows * A.cols, threads);
  const Buffer<double> scratch(parts * 2 * words.cols);
  for_each_range(A.rows, parts, [&](int part, Index begin, Index end) {
    double* values = &scratch[part * 2 * words.cols];
    for (Index k = begin; k < end; ++k) {
      side ? symmetric_part(A.row(k), side, values) : void(std::copy_n(A.row(k), A.cols, values));
      scales[k] = round_row(values, words.cols, words.row(k));
    }
  });
}

template <int Shift>
Pack<float> converted(const Word* words) {
  return Pack<float>::generate([words](int k) { return Word(std::uint32_t(words[k]) << Shift); });
}

// For Rows rows: products = Q x, and g += Q' (weights * products). Each loop fetches half of the next rows.
template <int Rows>
[[gnu::noinline, gnu::flatten]] void add_normal(const Word* rows, Index half, const float* x,
                                                const float* weights, float* products, float* g) {
  using P = Pack<float>;
  constexpr Index lanes = kLanes<float>;
  P low[Rows], high[Rows], z[Rows];
  for (int i = 0; i < Rows; ++i) low[i] = high[i] = 0.f;
  for (Index j = 0; j < half; j += lanes) {
    prefetch(rows, Rows * (half + j / 2), 1);
    const P first = P::load(x + j), second = P::load(x + half + j);
    for (int i = 0; i < Rows; ++i) {
      low[i] = madd(converted<16>(rows + i * half + j), first, low[i]);
      high[i] = madd(converted<0>(rows + i * half + j), second, high[i]);
    }
  }
  for (int i = 0; i < Rows; ++i) products[i] = sum(low[i] + high[i]), z[i] = weights[i] * products[i];
  if (!g) return;
  for (Index j = 0; j < half; j += lanes) {
    prefetch(rows, Rows * (half + (half + j) / 2), 1);
    P first = P::load(g + j), second = P::load(g + half + j);
    for (int i = 0; i < Rows; ++i) {
      first = madd(converted<16>(rows + i * half + j), z[i], first);
      second = madd(converted<0>(rows + i * half + j), z[i], second);
    }
    first.store(g + j), second.store(g + half + j);
  }
}

// products = Q x and, unless g is absent, g = Q' diag(weights) Q x, for the converted words Q.
inline void normal(Matrix<const Word> words, const float* x, const float* weights, float* products, float* g,
                   int threads) {
  const int parts = count_parts(2.0 * words.rows * words.cols, threads);
  sensing::accumulate(
      words.rows, kRows, parts, g, 2 * words.cols, [&](int, Index k, Index count, float* total) {
        if (count == kRows)
          return add_normal<kRows>(words.row(k), words.cols, x, weights + k, products + k, total);
        for (; count > 0; --count, ++k)
          add_normal<1>(words.row(k), words.cols, x, weights + k, products + k, total);
      });
}

}  // namespace bmfast::quantised
