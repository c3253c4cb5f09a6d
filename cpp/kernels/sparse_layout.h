// Chosen cells, in compressed rows. See layout.h.
#pragma once

#include <numeric>
#include <stdexcept>
#include <vector>

#include "kernels/layout.h"

namespace bmfast {

class SparseLayout {
 public:
  using Column = std::int32_t;
  static constexpr Index kBatchRows = 64;

  // Sorts the cells by row, then column. order[k] receives the input position of the k-th sorted cell.
  template <class Position>
  SparseLayout(Index rows, Index cols, Index count, const Column* row_of, const Column* col_of,
               Position* order)
      : rows_(rows), cols_(cols), starts_(rows + 1), columns_(count + kOverrun) {
    for (Index k = 0; k < count; ++k) {
      if (row_of[k] < 0 || row_of[k] >= rows || col_of[k] < 0 || col_of[k] >= cols) {
        throw std::invalid_argument("a cell lies outside the shape");
      }
      longest_ = std::max(longest_, ++starts_[row_of[k] + 1]);
    }
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
    std::vector<Index> next(starts_.begin(), starts_.end() - 1);
    for (Index k = 0; k < count; ++k) {
      const Index slot = next[row_of[k]]++;
      columns_[slot] = col_of[k], order[slot] = static_cast<Position>(k);
    }
    sort_within_rows(order);
  }

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index cells() const { return starts_.back(); }
  Index start(Index row) const { return starts_[row]; }
  const Index* starts() const { return starts_.data(); }
  const Column* columns() const { return columns_.data(); }
  Index batch_rows() const { return kBatchRows; }
  Index batch_cells() const { return std::max(kBatchCells, longest_); }

  // The first sorted cell that repeats the one before it, or -1.
  Index first_repeat() const {
    for (Index i = 0; i < rows_; ++i) {
      const Column *end = columns() + start(i + 1), *found = std::adjacent_find(columns() + start(i), end);
      if (found != end) return found - columns() + 1;
    }
    return -1;
  }

  // The first row of a part, such that parts cost the same.
  Index split(int part, int parts) const {
    const Index cost = (cells() + kRowCost * rows_) * part / parts;
    const auto below = [&](const Index& start) { return start + kRowCost * (&start - starts()) < cost; };
    return std::partition_point(starts(), starts() + rows_, below) - starts();
  }

  Batch batch(Index row, Index end) const {
    Index last = row + 1;
    end = std::min(end, row + kBatchRows);
    while (last < end && start(last + 1) - start(row) <= kBatchCells) ++last;
    return {row, last - row, start(row), start(last) - start(row)};
  }

  // body(k, j) for the k-th cell of the batch, which lies in column j.
  template <class Body>
  void for_each_cell(const Batch& batch, Body&& body) const {
    const Column* column = columns() + batch.cell;
    for (Index k = 0; k < batch.cells; ++k) body(k, column[k]);
  }

  template <class T>
  Side<T> side(Matrix<const T> factor) const {
    return Side<T>(factor);
  }

  // Four cells at a time. A row's last group runs on into the next row, which then overwrites it.
  template <class T>
  [[gnu::noinline]] void products(const Batch& batch, const T* u, const Side<T>& v, T* x) const {
    using P = Pack<T>;
    const Index width = v.width;
    const T* const base = v.rows.data();
    const auto run = [&](auto vectors) {
      for_each_row(batch, [&](Index i, const Column* column, Index first, Index count) {
        const T* own = u + i * width;
        for (Index k = 0; k < count; k += 4) {
          const T *v0 = base + column[k] * width, *v1 = base + column[k + 1] * width;
          const T *v2 = base + column[k + 2] * width, *v3 = base + column[k + 3] * width;
          P a = P::load(own), s0 = a * P::load(v0), s1 = a * P::load(v1), s2 = a * P::load(v2),
            s3 = a * P::load(v3);
          for (Index c = kLanes<T>; c < vectors * kLanes<T>; c += kLanes<T>) {
            a = P::load(own + c);
            s0 = madd(a, P::load(v0 + c), s0), s1 = madd(a, P::load(v1 + c), s1);
            s2 = madd(a, P::load(v2 + c), s2), s3 = madd(a, P::load(v3 + c), s3);
          }
          store_sums(s0, s1, s2, s3, x + first + k);
        }
      });
    };
    const Index vectors = width / kLanes<T>;
    vectors <= kBlock ? with_constant<kBlock>(vectors, run) : run(vectors);
  }

  template <class T>
  [[gnu::noinline]] void gather(const Batch& batch, const T* z, const Side<T>& v, T* out) const {
    using P = Pack<T>;
    const Index width = v.width;
    for_each_block<T>(width, [&](auto vectors, Index at) {
      const T* const base = v.rows.data() + at;
      for_each_row(batch, [&](Index i, const Column* column, Index first, Index count) {
        T* own = out + i * width + at;
        P total[vectors];
        for (int c = 0; c < vectors; ++c) total[c] = P::load(own + c * kLanes<T>);
        for (Index k = 0; k < count; ++k) {
          const T* other = base + column[k] * width;
          const P scale = z[first + k];
          for (int c = 0; c < vectors; ++c) total[c] = madd(scale, P::load(other + c * kLanes<T>), total[c]);
        }
        for (int c = 0; c < vectors; ++c) total[c].store(own + c * kLanes<T>);
      });
    });
  }

  template <class T>
  [[gnu::noinline]] void scatter(const Batch& batch, const T* z, const T* u, Index width, T* out) const {
    using P = Pack<T>;
    for_each_block<T>(width, [&](auto vectors, Index at) {
      for_each_row(batch, [=](Index i, const Column* column, Index first, Index count) {
        P own[vectors];
        for (int c = 0; c < vectors; ++c) own[c] = P::load(u + i * width + at + c * kLanes<T>);
        for (Index k = 0; k < count; ++k) {
          T* other = out + column[k] * width + at;
          const P scale = z[first + k];
          for (int c = 0; c < vectors; ++c) {
            madd(scale, own[c], P::load(other + c * kLanes<T>)).store(other + c * kLanes<T>);
          }
        }
      });
    });
  }

 private:
  static constexpr Index kBatchCells =
      256;  // the rows that a batch reads should still be in cache for its scatter
  static constexpr Index kRowCost = 6;  // a row's fixed cost, in cells
  static constexpr Index kOverrun = 3;  // products reads this many columns past the last
  static constexpr int kBlock = 10;     // vectors that stay in registers

  // body(row within the batch, its columns, its first cell within the batch, its number of cells)
  template <class Body>
  void for_each_row(const Batch batch, Body body) const {
    const Index* start = starts() + batch.row;
    const Column* column = columns();
    for (Index i = 0; i < batch.rows; ++i)
      body(i, column + start[i], start[i] - batch.cell, start[i + 1] - start[i]);
  }

  // body(number of vectors as a constant, first value) over nearly equal blocks that cover a padded row.
  template <class T, class Body>
  static void for_each_block(Index width, Body&& body) {
    const Index vectors = width / kLanes<T>, blocks = (vectors + kBlock - 1) / kBlock;
    for (Index block = 0, done = 0; block < blocks; ++block) {
      const Index count = (vectors - done) / (blocks - block);
      with_constant<kBlock>(count, [&](auto constant) { body(constant, done * kLanes<T>); });
      done += count;
    }
  }

  template <class Position>
  void sort_within_rows(Position* order) {
    std::vector<std::pair<Column, Position>> pairs;
    for (Index i = 0; i < rows_; ++i) {
      const Index first = start(i), count = start(i + 1) - first;
      if (std::is_sorted(columns() + first, columns() + first + count)) continue;
      pairs.resize(count);
      for (Index k = 0; k < count; ++k) pairs[k] = {columns_[first + k], order[first + k]};
      std::sort(pairs.begin(), pairs.end());
      for (Index k = 0; k < count; ++k) std::tie(columns_[first + k], order[first + k]) = pairs[k];
    }
  }

  Index rows_, cols_, longest_ = 0;
  std::vector<Index> starts_;
  std::vector<Column> columns_;
};

}  // namespace bmfast
