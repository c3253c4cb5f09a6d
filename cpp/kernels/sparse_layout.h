// Chosen cells, in compressed rows. See layout.h.
#pragma once

#include <numeric>
#include <vector>

#include "layout.h"
#include "sort.h"

namespace bmfast {

class SparseLayout {
 public:
  using Column = sort::Column;

  // Sorts the cells by row, then column. order[k] receives the input position of the k-th sorted cell.
  template <class Position>
  SparseLayout(Index rows, Index cols, Index count, const Column* row_of, const Column* col_of,
               Position* order, int threads = 1)
      : rows_(rows), cols_(cols), starts_(rows + 1), columns_(room_for(count)) {
    sort::by_row({rows, cols, count, row_of, col_of}, starts_.data() + 1, columns_.get(), order, threads);
    add_up_lengths();
  }

  // The cells of another layout at which `keep` is not 0.
  SparseLayout(const SparseLayout& whole, const std::uint8_t* keep, int threads)
      : rows_(whole.rows_), cols_(whole.cols_), starts_(rows_ + 1) {
    const int parts = count_parts(sort::kCellWork * whole.cells(), threads);
    whole.for_each_row(parts, [&](int, Index i) {
      starts_[i + 1] =
          std::count_if(keep + whole.start(i), keep + whole.start(i + 1), [](auto k) { return k != 0; });
    });
    add_up_lengths();
    columns_ = room_for(cells());
    whole.for_each_row(parts, [&](int, Index i) {
      for (Index from = whole.start(i), to = start(i); to < start(i + 1); to += keep[from++] != 0) {
        columns_[to] = whole.columns_[from];
      }
    });
  }

  Index rows() const { return rows_; }
  Index cols() const { return cols_; }
  Index cells() const { return starts_.back(); }
  Index start(Index row) const { return starts_[row]; }
  const Index* starts() const { return starts_.data(); }
  const Column* columns() const { return columns_.get(); }
  Index batch_rows(Index) const { return kBatchRows; }
  Index batch_cells(Index) const { return std::max(kBatchCells, longest_); }

  // The first sorted cell that repeats the one before it, or -1.
  Index first_repeat(int threads) const {
    const int parts = count_parts(sort::kCellWork * cells(), threads);
    std::vector<Index> first(parts, cells());
    for_each_row(parts, [&](int part, Index i) {
      const Column *end = columns() + start(i + 1), *found = std::adjacent_find(columns() + start(i), end);
      if (found != end) first[part] = std::min<Index>(first[part], found - columns() + 1);
    });
    const Index least = *std::min_element(first.begin(), first.end());
    return least < cells() ? least : -1;
  }

  // The first row of a part, such that parts cost the same.
  Index split(int part, int parts) const {
    const Index cost = (cells() + kRowCost * rows_) * part / parts;
    const auto below = [&](const Index& start) { return start + kRowCost * (&start - starts()) < cost; };
    return std::partition_point(starts(), starts() + rows_, below) - starts();
  }

  Batch batch(Index row, Index end, Index) const {
    Index last = row + 1;
    end = std::min(end, row + kBatchRows);
    while (last < end && start(last + 1) - start(row) <= kBatchCells) ++last;
    return {row, last - row, start(row), start(last) - start(row)};
  }

  // body(k, j) for the k-th cell of the batch, which lies in column j.
  template <class Body>
  void for_each_cell(const Batch batch, Body body) const {
    const Column* column = columns() + batch.cell;
    for (Index k = 0; k < batch.cells; ++k) body(k, column[k]);
  }

  template <class T>
  Side<T> side(Matrix<const T> factor, int threads) const {
    return Side<T>(factor, threads);
  }

  // Four cells at a time. A row's last group runs on into the next row, which then overwrites it.
  template <class T>
  [[gnu::noinline]] void products(const Batch& batch, const T* u, const Side<T>& v, T* x,
                                  const T* /*streamed*/ = nullptr) const {
    const Index vectors = v.width / kLanes<T>;
    const auto run = [&](auto count) { row_products(batch, count, u, v.rows.data(), x); };
    vectors <= kBlock ? with_constant<kBlock>(vectors, run) : run(vectors);
  }

  template <class T>
  [[gnu::noinline]] void gather(const Batch& batch, const T* z, const Side<T>& v, T* out,
                                const T* streamed = nullptr) const {
    fetch_next(batch, columns());
    fetch_next(batch, streamed);
    for_each_block<T>(v.width, [&](auto vectors, Index at) {
      gather_block<vectors>(batch, v.width, z, v.rows.data() + at, out + at);
    });
  }

  template <class T>
  [[gnu::noinline]] void scatter(const Batch& batch, const T* z, const T* u, Index width, T* out,
                                 const T* streamed = nullptr) const {
    fetch_next(batch, streamed);
    for_each_block<T>(
        width, [&](auto vectors, Index at) { scatter_block<vectors>(batch, width, z, u + at, out + at); });
  }

 private:
  static constexpr Index kBatchCells = 1024;
  static constexpr Index kRowCost = 6;           // a row's fixed cost, in cells
  static constexpr Index kLongRow = 16;          // cells that repay a second set of sums
  static constexpr Index kAhead = 12;            // cells by which a prefetch leads
  static constexpr Index kOverrun = kAhead + 3;  // columns that are read past the last
  static constexpr int kBlock = 10;              // vectors that stay in registers

  // Whether the columns' factor is too large for the L2 cache, so that prefetching its rows pays.
  template <class T>
  bool beyond_cache(Index width) const {
    return cols_ * width * sizeof(T) > 1 << 20;
  }

  template <class T>
  static void fetch_next(const Batch& batch, const T* values) {
    if (values) prefetch(values, batch.cell + batch.cells, std::min(batch.cells, kBatchCells));
  }

  // The three inner loops take everything by value. A vector store may alias any memory, so whatever they
  // read through a reference would be read again after each store.
  template <class Count, class T>
  [[gnu::noinline]] void row_products(const Batch batch, const Count vectors, const T* u, const T* v,
                                      T* x) const {
    using P = Pack<T>;
    constexpr bool held = !std::is_same_v<Count, Index>;  // whether u stays in registers
    const bool distant = held && beyond_cache<T>(vectors * kLanes<T>);
    const Index width = vectors * kLanes<T>, *start = starts() + batch.row;
    const Column* column = columns() + batch.cell;
    for (Index i = 0; i < batch.rows; ++i, u += width) {
      P own[kBlock];
      if constexpr (held) {
        for (int c = 0; c < vectors; ++c) own[c] = P::load(u + c * kLanes<T>);
      }
      const auto mine = [&](Index c) { return held ? own[c] : P::load(u + c * kLanes<T>); };
      for (Index k = start[i] - batch.cell, end = start[i + 1] - batch.cell; k < end; k += 4) {
        for (int l = 0; distant && l < 4; ++l) prefetch(v, column[k + kAhead + l] * width, width);
        const T *v0 = v + column[k] * width, *v1 = v + column[k + 1] * width;
        const T *v2 = v + column[k + 2] * width, *v3 = v + column[k + 3] * width;
        P a = mine(0), s0 = a * P::load(v0), s1 = a * P::load(v1), s2 = a * P::load(v2), s3 = a * P::load(v3);
        for (Index c = 1, at = kLanes<T>; c < vectors; ++c, at += kLanes<T>) {
          a = mine(c);
          s0 = madd(a, P::load(v0 + at), s0), s1 = madd(a, P::load(v1 + at), s1);
          s2 = madd(a, P::load(v2 + at), s2), s3 = madd(a, P::load(v3 + at), s3);
        }
        store_sums(s0, s1, s2, s3, x + k);
      }
    }
  }

  template <int Vectors, class T>
  [[gnu::noinline]] void gather_block(const Batch batch, Index width, const T* z, const T* v, T* out) const {
    using P = Pack<T>;
    const Index* start = starts() + batch.row;
    const Column* column = columns() + batch.cell;
    const auto add = [=](Index k, P* total) {
      const T* other = v + column[k] * width;
      const P scale = z[k];
      for (int c = 0; c < Vectors; ++c) total[c] = madd(scale, P::load(other + c * kLanes<T>), total[c]);
    };
    for (Index i = 0, k = 0; i < batch.rows; ++i, out += width) {
      const Index end = start[i + 1] - batch.cell;
      P total[Vectors];
      for (int c = 0; c < Vectors; ++c) total[c] = P::load(out + c * kLanes<T>);
      if (Vectors <= 4 && end - k >= kLongRow) {  // so few sums would each wait for their last addition
        P odd[Vectors];
        for (int c = 0; c < Vectors; ++c) odd[c] = T(0);
        for (; k + 1 < end; k += 2) add(k, total), add(k + 1, odd);
        for (int c = 0; c < Vectors; ++c) total[c] = total[c] + odd[c];
      }
      for (; k < end; ++k) add(k, total);
      for (int c = 0; c < Vectors; ++c) total[c].store(out + c * kLanes<T>);
    }
  }

  template <int Vectors, class T>
  [[gnu::noinline]] void scatter_block(const Batch batch, Index width, const T* z, const T* u, T* out) const {
    using P = Pack<T>;
    const Index* start = starts() + batch.row;
    const Column* column = columns() + batch.cell;
    const bool distant = beyond_cache<T>(width);
    for (Index i = 0, k = 0; i < batch.rows; ++i, u += width) {
      P own[Vectors];
      for (int c = 0; c < Vectors; ++c) own[c] = P::load(u + c * kLanes<T>);
      for (const Index end = start[i + 1] - batch.cell; k < end; ++k) {
        T* other = out + column[k] * width;
        if (distant) prefetch(out, column[k + kAhead] * width, Vectors * kLanes<T>);
        const P scale = z[k];
        for (int c = 0; c < Vectors; ++c) {
          madd(scale, own[c], P::load(other + c * kLanes<T>)).store(other + c * kLanes<T>);
        }
      }
    }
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

  // body(part, row)
  template <class Body>
  void for_each_row(int parts, Body&& body) const {
    for_each_part(parts, [&](int part) {
      for (Index i = split(part, parts), end = split(part + 1, parts); i < end; ++i) body(part, i);
    });
  }

  static std::unique_ptr<Column[]> room_for(Index count) {
    auto columns = sort::uncleared<Column>(count + kOverrun);
    std::fill_n(columns.get() + count, kOverrun, 0);
    return columns;
  }

  // Turns the rows' lengths, which follow a 0 in starts_, into their starts.
  void add_up_lengths() {
    longest_ = *std::max_element(starts_.begin(), starts_.end());
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }

  Index rows_, cols_, longest_ = 0;
  std::vector<Index> starts_;
  std::unique_ptr<Column[]> columns_;
};

}  // namespace bmfast
