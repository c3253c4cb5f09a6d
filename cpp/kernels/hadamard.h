// Random signs, a Walsh-Hadamard transform and subsampling: a sensing operator that stores no matrices.
#pragma once

#include "sensing.h"

namespace bmfast::sensing {

// Two levels of butterflies on four runs that lie `quarter` apart, for positions in [begin, end).
template <class T>
void butterflies(T* x, Index quarter, Index begin, Index end) {
  using P = Pack<T>;
  for (Index j = begin; j < end; j += kLanes<T>) {
    T* at = x + j;
    const P a = P::load(at), b = P::load(at + quarter), c = P::load(at + 2 * quarter),
            d = P::load(at + 3 * quarter);
    ((a + b) + (c + d)).store(at);
    ((a - b) + (c - d)).store(at + quarter);
    ((a + b) - (c + d)).store(at + 2 * quarter);
    ((a - b) - (c - d)).store(at + 3 * quarter);
  }
}

template <Index Length, class T>
inline void short_hadamard(T* x) {
  if constexpr (Length > 1) {
    short_hadamard<Length / 2>(x);
    short_hadamard<Length / 2>(x + Length / 2);
    for (Index j = 0; j < Length / 2; ++j) {
      const T a = x[j], b = x[j + Length / 2];
      x[j] = a + b, x[j + Length / 2] = a - b;
    }
  }
}

// x = H x in Sylvester's order, unnormalised, for a length that is a power of two. Recursion keeps most
// levels in cache.
template <class T>
void hadamard(T* x, Index length) {
  if (length == 16) return short_hadamard<16>(x);
  if (length == 8) return short_hadamard<8>(x);
  if (length == 4) return short_hadamard<4>(x);
  if (length == 2) return short_hadamard<2>(x);
  if (length == 1) return;
  const Index quarter = length / 4;
  for (int k = 0; k < 4; ++k) hadamard(x + k * quarter, quarter);
  butterflies(x, quarter, 0, quarter);
}

template <class T>
void hadamard(T* x, Index length, int threads) {
  const int parts = count_parts(4.0 * length, std::min(threads, 64));
  if (parts == 1) return hadamard(x, length);
  // 64 runs are transformed apart. The three radix-4 levels that join them keep positions within a run apart.
  const Index run = length / 64;
  for_each_range(64, parts, [&](int, Index begin, Index end) {
    for (Index k = begin; k < end; ++k) hadamard(x + k * run, run);
  });
  for_each_range(run / 8, parts, [&](int, Index begin, Index end) {
    for (Index quarter = run; quarter < length; quarter *= 4) {
      for (Index group = 0; group < length; group += 4 * quarter) {
        for (Index k = 0; k < quarter; k += run) butterflies(x + group, quarter, k + 8 * begin, k + 8 * end);
      }
    }
  });
}

// A = H[chosen] diag(signs) / sqrt(rows), on `cols` values padded with zeros to `length`.
struct Subsampled {
  Index rows, cols, length;
  const std::int8_t* signs;
  const Index* chosen;
};

// terms = A x, or the adjoint at z, or both. `work` has A.length values, and the adjoint is left at its
// start.
template <class T>
void subsampled(const Subsampled& A, const T* x, const Middle<T>& middle, bool adjoint, T* work,
                int threads) {
  const T scale = T(1 / std::sqrt(double(A.rows)));
  if (x) {
    for (Index j = 0; j < A.cols; ++j) work[j] = A.signs[j] * x[j];
    std::fill(work + A.cols, work + A.length, T(0));
    hadamard(work, A.length, threads);
    for (Index k = 0; k < A.rows; ++k) middle.terms.row(0)[k] = scale * work[A.chosen[k]];
  }
  if (!adjoint) return;
  std::fill_n(work, A.length, T(0));
  for (Index begin = 0; begin < A.rows; begin += kLongestBlock) {
    T z[kLongestBlock];
    const Index count = std::min(kLongestBlock, A.rows - begin);
    middle.coefficients(begin, count, z);
    for (Index k = 0; k < count; ++k) work[A.chosen[begin + k]] += scale * z[k];
  }
  hadamard(work, A.length, threads);
  for (Index j = 0; j < A.cols; ++j) work[j] *= A.signs[j];
}

}  // namespace bmfast::sensing
