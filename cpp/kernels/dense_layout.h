// Every cell of a matrix, in tiles of whole rows. See layout.h.
#pragma once

#include "blocks.h"
#include "layout.h"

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

  // Adds V' in panels of kVectors vectors, each contiguous, as products reads it. Products skip V's padding.
  template <class T>
  Side<T> side(Matrix<const T> factor, int threads) const {
    constexpr Index panel = kVectors * kLanes<T>;
    Side<T> packed(factor, threads);
    packed.panels = Buffer<T>(rounded_up(cols_, panel) * packed.width);
    for (Index j = 0; j < cols_; ++j) {
      T* to = packed.panels.data() + j / panel * panel * packed.width + j % panel;
      for (Index c = 0; c < factor.cols; ++c) to[c * panel] = factor.row(j)[c];
      for (Index c = packed.depth; c < factor.cols; ++c) {
        if (factor.row(j)[c] != 0) packed.depth = c + 1;
      }
    }
    return packed;
  }

  // The last panel goes first: its last vector may run on into the next row, which the others then overwrite.
  template <class T>
  [[gnu::noinline, gnu::flatten]] void products(const Batch& batch, const T* u, const Side<T>& v, T* x,
                                                const T* streamed = nullptr) const {
    constexpr Index panel = kVectors * kLanes<T>;
    for (Index j = (cols_ - 1) / panel * panel; j >= 0; j -= panel) {
      const T* own = v.panels.data() + j * v.width;
      Stream ahead = stream<T>(batch, v.width, own, -panel * v.width, nullptr);
      if (streamed && !ahead.step) {  // each panel fetches its share of the next batch
        const auto next = reinterpret_cast<std::uintptr_t>(streamed + batch.cell + batch.cells);
        ahead = {next + j * batch.rows * sizeof(T), kRows * panel * sizeof(T) / v.depth + 1};
      }
      blocks::multiply<false>(batch.rows, padded<T>(std::min(panel, cols_ - j)), v.depth,
                              Strided<T>{u, v.width, 1}, own, panel, x + j, cols_, ahead);
    }
  }

  template <class T>
  [[gnu::noinline, gnu::flatten]] void gather(const Batch& batch, const T* z, const Side<T>& v, T* out,
                                              const T* streamed = nullptr) const {
    const Index depth = std::clamp<Index>(kCachedBytes / sizeof(T) / v.width, 16, 128);
    Stream ahead = stream(batch, v.width, v.rows.data(), depth * v.width, streamed);
    for (Index j = 0; j < cols_; j += depth) {
      blocks::multiply<true>(batch.rows, v.width, std::min(depth, cols_ - j), Strided<T>{z + j, cols_, 1},
                             v.rows.data() + j * v.width, v.width, out, v.width, ahead);
    }
  }

  template <class T>
  [[gnu::noinline, gnu::flatten]] void scatter(const Batch& batch, const T* z, const T* u, Index width,
                                               T* out, const T* streamed = nullptr) const {
    Stream ahead = stream(batch, width, out, 4 * kRows * width, streamed);
    blocks::multiply<true>(cols_, width, batch.rows, Strided<T>{z, 1, cols_}, u, width, out, width, ahead);
  }

 private:
  using Stream = blocks::Stream;
  template <class T>
  using Strided = blocks::Strided<T>;

  static constexpr int kRows = blocks::kRows, kVectors = blocks::kVectors;
  static constexpr Index kTileCells = 4096;
  static constexpr Index kCachedBytes = 24 << 10;  // of the factor at a time, so that they stay in L1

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

  Index rows_, cols_;
};

}  // namespace bmfast
