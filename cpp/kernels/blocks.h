// The product of small matrices, in blocks whose sums stay in registers.
#pragma once

#include "simd.h"

namespace bmfast::blocks {

inline constexpr int kRows = 4, kVectors = 3;  // the register block: 12 sums, 3 operands and a broadcast

template <class T>
struct Strided {
  const T* data;
  Index down, across;
};

// Memory to prefetch, `step` bytes for each step of a register block.
struct Stream {
  std::uintptr_t at, step;
};

template <bool Add, int Rows, int Vectors, class T>
inline void block(Index depth, Strided<T> a, const T* b, Index b_stride, T* c, Index c_stride, Stream ahead) {
  using P = Pack<T>;
  P total[Rows * Vectors];
  const auto target = [&](int t) { return c + t / Vectors * c_stride + t % Vectors * kLanes<T>; };
#pragma GCC unroll 12
  for (int t = 0; t < Rows * Vectors; ++t) total[t] = Add ? P::load(target(t)) : T(0);
  for (Index k = 0; k < depth; ++k, a.data += a.across, b += b_stride) {
    prefetch(ahead.at += ahead.step);
#pragma GCC unroll 12
    for (int t = 0; t < Rows * Vectors; ++t) {
      total[t] = madd(P(a.data[t / Vectors * a.down]), P::load(b + t % Vectors * kLanes<T>), total[t]);
    }
  }
#pragma GCC unroll 12
  for (int t = 0; t < Rows * Vectors; ++t) total[t].store(target(t));
}

// C (+)= A B, for A of rows x depth and B of depth x width, with width a whole number of vectors.
template <bool Add, class T>
inline void multiply(Index rows, Index width, Index depth, Strided<T> a, const T* b, Index b_stride, T* c,
                     Index c_stride, Stream& fetched) {
  Stream ahead = fetched;
  // A few rows go across the whole width at a time, so that wide rows of C are read in order.
  const Index band = width <= kVectors * kLanes<T> ? rows : 2 * kRows;
  for (Index top = 0; top < rows; top += band) {
    const Index bottom = std::min(rows, top + band);
    for (Index left = width / kLanes<T>, at = 0; left > 0;) {
      // One vector alone would idle the CPU.
      const Index count = left == 4 ? 2 : std::min<Index>(left, kVectors);
      with_constant<kVectors>(count, [&](auto vectors) {
        const auto from = [&](Index i) { return Strided<T>{a.data + i * a.down, a.down, a.across}; };
        Index i = top;
        for (; i + kRows <= bottom; i += kRows, ahead.at += depth * ahead.step) {
          block<Add, kRows, vectors>(depth, from(i), b + at, b_stride, c + i * c_stride + at, c_stride,
                                     ahead);
        }
        for (; i < bottom; ++i) {
          block<Add, 1, vectors>(depth, from(i), b + at, b_stride, c + i * c_stride + at, c_stride, ahead);
        }
      });
      left -= count, at += count * kLanes<T>;
    }
  }
  fetched = ahead;
}

}  // namespace bmfast::blocks
