// Every cell of a matrix, in tiles of whole rows. See layout.h.
#pragma once

#include "kernels/layout.h"

namespace bmfast {

class DenseLayout {
 public:
  DenseLayout(Index rows, Index cols)
      : rows_(rows), cols_(cols), tile_(std::clamp<Index>(kTileCells / cols / kRows, 6, 16) * kRows) {}

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index cells() const { return rows_ * cols_; }
  Index start(Index row) const { return row * cols_; }
  Index batch_rows() const { return std::min(tile_, rows_); }
  Index batch_cells() const { return batch_rows() * cols_; }
  Index split(int part, int parts) const { return rows_ * part / parts; }

  Batch batch(Index row, Index end) const {
    const Index count = std::min(tile_, end - row);
    return {row, count, row * cols_, count * cols_};
  }

  template <class Body>
  void for_each_cell(const Batch& batch, Body&& body) const {
    for (Index i = 0; i < batch.rows; ++i) {
      for (Index j = 0; j < cols_; ++j) body(i * cols_ + j, j);
    }
  }

  // Adds V' in panels of kVectors vectors, each contiguous, as products reads it.
  template <class T>
  Side<T> side(Matrix<const T> factor) const {
    constexpr Index panel = kVectors * kLanes<T>;
    Side<T> packed(factor);
    packed.panels = Buffer<T>((cols_ + panel - 1) / panel * panel * packed.width);
    for (Index j = 0; j < cols_; ++j) {
      T* to = packed.panels.data() + j / panel * panel * packed.width + j % panel;
      for (Index c = 0; c < factor.cols; ++c) to[c * panel] = factor.row(j)[c];
    }
    return packed;
  }

  // The last panel goes first: its last vector may run on into the next row, which the others then overwrite.
  template <class T>
  [[gnu::noinline]] void products(const Batch& batch, const T* u, const Side<T>& v, T* x) const {
    constexpr Index panel = kVectors * kLanes<T>;
    for (Index j = (cols_ - 1) / panel * panel; j >= 0; j -= panel) {
      multiply<false>(batch.rows, padded<T>(std::min(panel, cols_ - j)), v.width, Strided<T>{u, v.width, 1},
                      v.panels.data() + j * v.width, panel, x + j, cols_);
    }
  }

  template <class T>
  [[gnu::noinline]] void gather(const Batch& batch, const T* z, const Side<T>& v, T* out) const {
    for (Index j = 0; j < cols_; j += kDepth) {
      multiply<true>(batch.rows, v.width, std::min(kDepth, cols_ - j), Strided<T>{z + j, cols_, 1},
                     v.rows.data() + j * v.width, v.width, out, v.width);
    }
  }

  template <class T>
  [[gnu::noinline]] void scatter(const Batch& batch, const T* z, const T* u, Index width, T* out) const {
    for (Index j = 0; j < cols_; j += kDepth) {
      multiply<true>(std::min(kDepth, cols_ - j), width, batch.rows, Strided<T>{z + j, 1, cols_}, u, width,
                     out + j * width, width);
    }
  }

 private:
  static constexpr int kRows = 4, kVectors = 3;  // the register block: 12 sums, 3 operands and a broadcast
  static constexpr Index kTileCells = 4096;
  static constexpr Index kDepth = 64;  // columns at a time, so that their rows of the factor stay in L1

  template <class T>
  struct Strided {
    const T* data;
    Index down, across;
  };

  // C (+)= A B, for A of rows x depth and B of depth x width, with width a whole number of vectors.
  template <bool Add, class T>
  static void multiply(Index rows, Index width, Index depth, Strided<T> a, const T* b, Index b_stride, T* c,
                       Index c_stride) {
    for (Index left = width / kLanes<T>; left > 0;) {
      const Index count =
          left == 4 ? 2 : std::min<Index>(left, kVectors);  // one vector alone would idle the CPU
      with_constant<kVectors>(count, [&](auto vectors) {
        const auto from = [&](Index i) { return Strided<T>{a.data + i * a.down, a.down, a.across}; };
        Index i = 0;
        for (; i + kRows <= rows; i += kRows) {
          block<Add, kRows, vectors>(depth, from(i), b, b_stride, c + i * c_stride, c_stride);
        }
        for (; i < rows; ++i) block<Add, 1, vectors>(depth, from(i), b, b_stride, c + i * c_stride, c_stride);
      });
      left -= count, b += count * kLanes<T>, c += count * kLanes<T>;
    }
  }

  template <bool Add, int Rows, int Vectors, class T>
  static void block(Index depth, Strided<T> a, const T* b, Index b_stride, T* c, Index c_stride) {
    using P = Pack<T>;
    P total[Rows * Vectors];
    const auto target = [&](int t) { return c + t / Vectors * c_stride + t % Vectors * kLanes<T>; };
#pragma GCC unroll 12
    for (int t = 0; t < Rows * Vectors; ++t) total[t] = Add ? P::load(target(t)) : T(0);
    for (Index k = 0; k < depth; ++k, a.data += a.across, b += b_stride) {
#pragma GCC unroll 12
      for (int t = 0; t < Rows * Vectors; ++t) {
        total[t] = madd(P(a.data[t / Vectors * a.down]), P::load(b + t % Vectors * kLanes<T>), total[t]);
      }
    }
#pragma GCC unroll 12
    for (int t = 0; t < Rows * Vectors; ++t) total[t].store(target(t));
  }

  Index rows_, cols_, tile_;
};

}  // namespace bmfast
