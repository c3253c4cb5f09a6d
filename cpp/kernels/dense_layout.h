// Every cell of a matrix, in tiles of whole rows. See layout.h.
#pragma once

#include "kernels/layout.h"

namespace bmfast {

class DenseLayout {
 public:
  DenseLayout(Index rows, Index cols) : rows_(rows), cols_(cols) {}

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index cells() const { return rows_ * cols_; }
  Index start(Index row) const { return row * cols_; }
  Index batch_cells(Index width) const { return batch_rows(width) * cols_; }
  Index split(int part, int parts) const { return rows_ * part / parts; }

  // Each batch reads the whole of the other factor, so the wider that is, the more rows must share the cost.
  Index batch_rows(Index width) const {
    const Index wanted = std::clamp<Index>(std::max(kTileCells / cols_, width), 3 * kRows, kBatchRows);
    return std::min(rows_, wanted / kRows * kRows);
  }

  Batch batch(Index row, Index end, Index width) const {
    const Index count = std::min(batch_rows(width), end - row);
    return {row, count, row * cols_, count * cols_};
  }

  template <class Body>
  void for_each_cell(const Batch batch, Body body) const {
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
  [[gnu::noinline, gnu::flatten]] void products(const Batch& batch, const T* u, const Side<T>& v,
                                                T* x) const {
    constexpr Index panel = kVectors * kLanes<T>;
    for (Index j = (cols_ - 1) / panel * panel; j >= 0; j -= panel) {
      const T* own = v.panels.data() + j * v.width;
      Stream ahead = stream<T>(batch, v.width, own, -panel * v.width, nullptr);
      multiply<false>(batch.rows, padded<T>(std::min(panel, cols_ - j)), v.width, Strided<T>{u, v.width, 1},
                      own, panel, x + j, cols_, ahead);
    }
  }

  template <class T>
  [[gnu::noinline, gnu::flatten]] void gather(const Batch& batch, const T* z, const Side<T>& v, T* out,
                                              const T* streamed = nullptr) const {
    const Index depth = std::clamp<Index>(kCachedBytes / sizeof(T) / v.width, 16, 128);
    Stream ahead = stream(batch, v.width, v.rows.data(), depth * v.width, streamed);
    for (Index j = 0; j < cols_; j += depth) {
      multiply<true>(batch.rows, v.width, std::min(depth, cols_ - j), Strided<T>{z + j, cols_, 1},
                     v.rows.data() + j * v.width, v.width, out, v.width, ahead);
    }
  }

  template <class T>
  [[gnu::noinline, gnu::flatten]] void scatter(const Batch& batch, const T* z, const T* u, Index width,
                                               T* out, const T* streamed = nullptr) const {
    Stream ahead = stream(batch, width, out, 4 * kRows * width, streamed);
    multiply<true>(cols_, width, batch.rows, Strided<T>{z, 1, cols_}, u, width, out, width, ahead);
  }

 private:
  static constexpr int kRows = 4, kVectors = 3;  // the register block: 12 sums, 3 operands and a broadcast
  static constexpr Index kTileCells = 4096;
  static constexpr Index kCachedBytes = 24 << 10;  // of the factor at a time, so that they stay in L1

  template <class T>
  struct Strided {
    const T* data;
    Index down, across;
  };

  // Memory to prefetch, `step` bytes for each step of a register block.
  struct Stream {
    std::uintptr_t at, step;
  };

  // What a product would otherwise wait for: the columns' factor, `lead` values on, if it is too large for
  // the L2 cache; else the next batch's part of `streamed`; else nothing.
  template <class T>
  Stream stream(const Batch& batch, Index width, const T* factor, Index lead, const T* streamed) const {
    const auto address = [](const T* values) { return reinterpret_cast<std::uintptr_t>(values); };
    if (cols_ * width * sizeof(T) > 1 << 19) {
      return {address(factor) + lead * sizeof(T), kRows * kVectors * sizeof(Pack<T>) / batch.rows};
    }
    if (!streamed) return {address(factor), 0};
    const Index strips = (width / kLanes<T> + kVectors - 1) / kVectors;
    return {address(streamed + batch.cell + batch.cells), (kRows * sizeof(T) + strips - 1) / strips};
  }

  // C (+)= A B, for A of rows x depth and B of depth x width, with width a whole number of vectors.
  template <bool Add, class T>
  static void multiply(Index rows, Index width, Index depth, Strided<T> a, const T* b, Index b_stride, T* c,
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

  template <bool Add, int Rows, int Vectors, class T>
  static void block(Index depth, Strided<T> a, const T* b, Index b_stride, T* c, Index c_stride,
                    Stream ahead) {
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

  Index rows_, cols_;
};

}  // namespace bmfast
