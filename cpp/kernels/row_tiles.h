// The squared loss and its gradient on sparse cells, at high ranks.
//
// Adding to a column's gradient at each cell reads and writes an outer cache at random. Here the cells of a
// tile of rows are filed by column as their residuals are found. Each column then gathers its terms in
// registers, for one slice of the rank at a time, so that the tile's part of U stays in the L2 cache.
#pragma once

#include "squared_row.h"

namespace bmfast::row_tiles {

inline constexpr Index kRows = 2048;          // the most in a tile. A slice of them takes 256 KB.
inline constexpr Index kCellsPerColumn = 16;  // the most in a tile, on average. More gained nothing.

template <class T>
inline constexpr Index kSlice = 2 * kLine<T>;

template <class T>
constexpr Index whole_slices(Index rank) {
  return rounded_up(rank, kSlice<T>);
}

// A cell's weighted residual, and its row within the tile.
#pragma pack(push, 2)
template <class T>
struct Term {
  T z;
  std::uint16_t row;
};
#pragma pack(pop)

// Whole cache lines, which are left for the thread that uses them to fill.
template <class T>
class Lines {
 public:
  explicit Lines(Index values) : lines_(sort::uncleared<Line>(values / kLine<T>)) {}
  T* data() const { return reinterpret_cast<T*>(lines_.get()); }

 private:
  struct alignas(64) Line {
    T values[kLine<T>];
  };
  std::unique_ptr<Line[]> lines_;
};

template <class T>
Needs needs(Index rank) {
  const Index terms = kCellsPerColumn * sizeof(Term<T>) / sizeof(T);
  return {whole_lines<T>(rank), 0, 0, whole_slices<T>(rank) + terms};
}

inline Index most_cells(const SparseLayout& layout) {
  return std::max(kCellsPerColumn * layout.cols(), layout.batch_cells(0));
}

// Whether value_gradient below is the fastest kernel. Each limit is near where fused_rows.h draws level.
template <class T>
bool suits(const SparseLayout& layout, const Data<T>& data, Index rank, int threads) {
  constexpr Index kLeastLines = 8, kLeastBytes = 1 << 18, kLeastCellsPerColumn = 4;
  const Needs wanted = needs<T>(rank);
  const Index parts = useful_parts(layout, wanted, threads);
  const Index tiles = std::max((layout.rows() + kRows - 1) / kRows, parts);
  return squared_row::suits(layout, data, rank) && wanted.width >= kLeastLines * kLine<T> &&
         layout.cols() * wanted.width * Index(sizeof(T)) >= kLeastBytes &&
         layout.cells() >= kLeastCellsPerColumn * layout.cols() * tiles &&
         most_cells(layout) <= std::numeric_limits<std::uint32_t>::max() &&
         parts <= affordable_copies(layout, wanted);
}

// out_j += sum of z * slice[row], over the terms of column j, which end at ends[j]
template <class T>
[[gnu::noinline]] void gather(Index cols, const std::uint32_t* ends, const Term<T>* terms, const T* slice,
                              T* out) {
  using P = Pack<T>;
  constexpr int kVectors = kSlice<T> / kLanes<T>;
  for (Index j = 0, k = 0; j < cols; ++j, out += kSlice<T>) {
    P sums[kVectors];
    for (int c = 0; c < kVectors; ++c) sums[c] = P::load(out + c * kLanes<T>);
    prefetch(out, 4 * kSlice<T>, kSlice<T>);
    for (const Index end = ends[j]; k < end; ++k) {
      const T* u = slice + terms[k].row * kSlice<T>;
      const P z = T(terms[k].z);
      for (int c = 0; c < kVectors; ++c) sums[c] = madd(z, P::load(u + c * kLanes<T>), sums[c]);
    }
    for (int c = 0; c < kVectors; ++c) sums[c].store(out + c * kLanes<T>);
  }
}

// One thread's scratch, and its sum of G' U, which is stored slice by slice.
template <class T>
class Part {
 public:
  Part(const SparseLayout& layout, Index rank)
      : layout_(layout),
        rank_(rank),
        u_(whole_lines<T>(rank)),
        g_(whole_lines<T>(rank)),
        z_(layout.batch_cells(0) + 3),
        slice_(kRows * kSlice<T>),
        sums_(layout.cols() * whole_slices<T>(rank)),
        places_(sort::uncleared<std::uint32_t>(layout.cols() + 1)),
        terms_(sort::uncleared<Term<T>>(most_cells(layout))) {}

  // Sets rows [row, end) of GV and this part's sums, and returns twice the rows' loss.
  double run(const Data<T>& data, Index row, Index end, Matrix<const T> U, T* table, Matrix<T> GV) {
    std::fill_n(sums_.data(), layout_.cols() * whole_slices<T>(rank_), T(0));
    const squared_row::Arrays<T> arrays{u_.data(), g_.data(), table, z_.data()};
    double total = 0;
    for (Index last; row < end; row = last) {
      last = open_tile(row, end);
      for (Index i = row; i < last; ++i) {
        total += squared_row::add<false>(layout_, data, i, U, GV, arrays);
        file(i, std::uint16_t(i - row));
      }
      for (Index at = 0; at < rank_; at += kSlice<T>) {
        copy_slice({U.row(row), last - row, rank_}, at);
        gather(layout_.cols(), places_.get(), terms_.get(), slice_.data(), sums(0, at));
      }
    }
    return total;
  }

  // Column j's slice that begins at value `at`.
  T* sums(Index j, Index at) const { return sums_.data() + at * layout_.cols() + j * kSlice<T>; }

 private:
  // Returns the end of the tile that begins at `row`, and sets the place of each column's first term.
  Index open_tile(Index row, Index end) {
    const Index *starts = layout_.starts(), limit = starts[row] + most_cells(layout_);
    end = std::upper_bound(starts + row, starts + std::min(end, row + kRows) + 1, limit) - starts - 1;
    std::uint32_t* places = places_.get();
    std::fill_n(places, layout_.cols() + 1, 0);
    for (Index cell = starts[row]; cell < starts[end]; ++cell) ++places[layout_.columns()[cell] + 1];
    std::partial_sum(places, places + layout_.cols(), places);
    return end;
  }

  // Moves each column's place on, so that after the tile's last row it is the end of that column's terms.
  void file(Index i, std::uint16_t row_in_tile) {
    const Index count = layout_.start(i + 1) - layout_.start(i);
    const SparseLayout::Column* column = layout_.columns() + layout_.start(i);
    for (Index k = 0; k < count; ++k) terms_[places_[column[k]]++] = {z_[k], row_in_tile};
  }

  void copy_slice(Matrix<const T> tile, Index at) {
    constexpr Index kRowsAhead = 8;
    const Index count = std::min(kSlice<T>, rank_ - at);
    T* to = slice_.data();
    for (Index i = 0; i < tile.rows; ++i, to += kSlice<T>) {
      const T* from = tile.row(i) + at;
      prefetch(from, kRowsAhead * rank_, kSlice<T> + kLine<T>);
      if (count == kSlice<T>) {
        for (Index c = 0; c < kSlice<T>; c += kLanes<T>) Pack<T>::load(from + c).store(to + c);
      } else {
        std::fill(std::copy_n(from, count, to), to + kSlice<T>, T(0));
      }
    }
  }

  const SparseLayout& layout_;
  Index rank_;
  Buffer<T> u_, g_, z_;
  Lines<T> slice_, sums_;
  std::unique_ptr<std::uint32_t[]> places_;
  std::unique_ptr<Term<T>[]> terms_;
};

// Returns f(U V'), with GV = G V and GtU = G' U
template <class T>
double value_gradient(const SparseLayout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                      Matrix<T> GV, Matrix<T> GtU, int threads) {
  const Index rank = U.cols, width = whole_lines<T>(rank);
  const int count = useful_parts(layout, needs<T>(rank), threads);
  const Lines<T> table(V.rows * width);
  std::vector<Part<T>> parts;
  for (int part = 0; part < count; ++part) parts.emplace_back(layout, rank);
  std::vector<double> totals(count);
  for_each_range(V.rows, count, [&](int, Index begin, Index end) {
    for (Index j = begin; j < end; ++j) {
      std::fill_n(std::copy_n(V.row(j), rank, table.data() + j * width), width - rank, T(0));
    }
  });
  for_each_part(count, [&](int part) {
    const Index row = layout.split(part, count), end = layout.split(part + 1, count);
    totals[part] = parts[part].run(data, row, end, U, table.data(), GV);
  });
  for_each_range(V.rows, count, [&](int, Index begin, Index end) {
    using Slice = Eigen::Array<T, kSlice<T>, 1>;
    for (Index j = begin; j < end; ++j) {
      for (Index at = 0; at < rank; at += kSlice<T>) {
        Slice total = Slice::Zero();
        for (const auto& part : parts) total += Slice::Map(part.sums(j, at));
        std::copy_n(total.data(), std::min(kSlice<T>, rank - at), GtU.row(j) + at);
      }
    }
  });
  return std::accumulate(totals.begin(), totals.end(), 0.0) / 2;
}

}  // namespace bmfast::row_tiles
