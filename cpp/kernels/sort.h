// A stable, threaded sort of cells by row and then column.
//
// One pass deals the cells into buckets of consecutive rows, each small enough for the cache, and a radix
// sort then orders each bucket. Cells that are in order already are only copied.
#pragma once

#include <numeric>
#include <stdexcept>
#include <utility>
#include <vector>

#include "parallel.h"

namespace bmfast::sort {

using Column = std::int32_t;
using LocalRow = std::uint16_t;  // a row, counted from its bucket's first

inline constexpr Index kBucketCells = 4096;
inline constexpr Index kMostBuckets = 1024;  // more would be written to than the cache can hold open
inline constexpr int kDigitBits = 11;
inline constexpr double kCellWork = 16;  // a cell's cost in one pass, in multiply-adds

// Storage that is not cleared, so that the thread which fills a page is the one that waits for it.
template <class T>
std::unique_ptr<T[]> uncleared(Index count) {
  return std::unique_ptr<T[]>(new T[count]);
}

// The bits needed for the numbers below `count`.
inline int bits_below(Index count) {
  int bits = 0;
  while (Index(1) << bits < count) ++bits;
  return bits;
}

template <class Position>
struct Item {
  std::uint64_t key;
  Position position;
};

// Sorts by the low `bits` of the keys, and returns whichever of the two arrays holds the result.
template <class Item>
const Item* by_radix(Item* items, Item* spare, Index count, int bits) {
  const int passes = (bits + kDigitBits - 1) / kDigitBits, digit = (bits + passes - 1) / passes;
  const std::uint64_t mask = (1u << digit) - 1;
  Index next[1 << kDigitBits];
  for (int shift = 0; shift < bits; shift += digit, std::swap(items, spare)) {
    std::fill_n(next, mask + 1, 0);
    for (Index k = 0; k < count; ++k) ++next[items[k].key >> shift & mask];
    std::exclusive_scan(next, next + mask + 1, next, Index(0));
    for (Index k = 0; k < count; ++k) spare[next[items[k].key >> shift & mask]++] = items[k];
  }
  return items;
}

struct Cells {
  Index rows, cols, count;
  const Column *row_of, *col_of;
};

// Writes the sorted cells' columns and input positions, and adds each row's length to `lengths`.
template <class Position>
void by_row(const Cells cells, Index* lengths, Column* columns, Position* order, int threads) {
  const int parts = count_parts(kCellWork * cells.count, threads), col_bits = bits_below(cells.cols);
  const Index wanted = std::clamp<Index>(cells.count / kBucketCells, 1, kMostBuckets);
  const int shift = std::min<int>(bits_below((cells.rows + wanted - 1) / wanted), 8 * sizeof(LocalRow));
  const Index buckets = (cells.rows >> shift) + 1;

  // Each part's cells in each bucket, and then where it puts the next. The extra bucket counts faults.
  const Index stride = buckets + 8;
  std::vector<Index> slots(parts * stride), first(buckets + 1);
  for_each_range(cells.count, parts, [&, cells, shift, buckets](int part, Index begin, Index end) {
    Index* own = slots.data() + part * stride;
    for (Index k = begin; k < end; ++k) {
      const Index i = cells.row_of[k], j = cells.col_of[k];
      ++own[0 <= i && i < cells.rows && 0 <= j && j < cells.cols ? i >> shift : buckets];
    }
  });
  for (Index bucket = 0, total = 0; bucket < buckets; first[++bucket] = total) {
    for (int part = 0; part < parts; ++part) total += std::exchange(slots[part * stride + bucket], total);
  }
  if (first[buckets] < cells.count) throw std::invalid_argument("a cell lies outside the shape");

  const auto local_rows = uncleared<LocalRow>(cells.count);
  LocalRow* const local = local_rows.get();
  for_each_range(cells.count, parts, [&, cells, shift](int part, Index begin, Index end) {
    Index* own = slots.data() + part * stride;
    for (Index k = begin; k < end; ++k) {
      const Column i = cells.row_of[k];
      const Index slot = own[i >> shift]++;
      local[slot] = LocalRow(i & ((1 << shift) - 1));
      columns[slot] = cells.col_of[k], order[slot] = Position(k);
    }
  });

  std::vector<Index> bounds(parts + 1, buckets);
  std::vector<std::unique_ptr<Item<Position>[]>> scratch(parts);
  for (int part = parts - 1; part >= 0; --part) {
    bounds[part] = std::lower_bound(first.begin(), first.end(), cells.count * part / parts) - first.begin();
    Index largest = 0;
    for (Index b = bounds[part]; b < bounds[part + 1]; ++b)
      largest = std::max(largest, first[b + 1] - first[b]);
    scratch[part] = uncleared<Item<Position>>(2 * largest);
  }
  for_each_part(parts, [&, col_bits, shift](int part) {
    const auto key = [=](Index k) { return std::uint64_t(local[k]) << col_bits | std::uint64_t(columns[k]); };
    for (Index bucket = bounds[part]; bucket < bounds[part + 1]; ++bucket) {
      const Index begin = first[bucket], count = first[bucket + 1] - begin;
      for (Index k = 0; k < count; ++k) ++lengths[(bucket << shift) + local[begin + k]];
      Index ordered = 1;
      while (ordered < count && key(begin + ordered - 1) <= key(begin + ordered)) ++ordered;
      if (ordered >= count) continue;
      Item<Position>* items = scratch[part].get();
      for (Index k = 0; k < count; ++k) items[k] = {key(begin + k), order[begin + k]};
      const Item<Position>* sorted = by_radix(items, items + count, count, shift + col_bits);
      for (Index k = 0; k < count; ++k) {
        columns[begin + k] = Column(sorted[k].key & ((std::uint64_t(1) << col_bits) - 1));
        order[begin + k] = sorted[k].position;
      }
    }
  });
}

// counts[j] = how often j is among the positions, for j < size.
inline void tally(const Column* positions, Index count, Index* counts, Index size, int threads) {
  // A part must repay clearing and adding its own counts. The extra one counts faults.
  const int parts = count_parts(kCellWork * count, std::min<Index>(threads, count / (4 * size + 1)));
  const Index stride = size + 8;
  const auto own = uncleared<Index>(parts * stride);
  for_each_range(count, parts, [&, size](int part, Index begin, Index end) {
    Index* mine = own.get() + part * stride;
    std::fill_n(mine, stride, 0);
    for (Index k = begin; k < end; ++k)
      ++mine[0 <= positions[k] && positions[k] < size ? positions[k] : size];
  });
  for_each_range(size, parts, [&](int, Index begin, Index end) {
    std::fill(counts + begin, counts + end, 0);
    for (int part = 0; part < parts; ++part) {
      for (Index j = begin; j < end; ++j) counts[j] += own[part * stride + j];
    }
  });
  for (int part = 0; part < parts; ++part) {
    if (own[part * stride + size]) throw std::invalid_argument("a position is out of range");
  }
}

}  // namespace bmfast::sort
