// Dense algebra on tall factors, whose rows are shared among the threads.
#pragma once

#include <stdexcept>
#include <vector>

#include "blocks.h"
#include "parallel.h"

namespace bmfast::tall {

// Neighbouring columns of a row-major matrix that someone else owns. A null `data` marks an absent argument.
template <class T>
struct Columns {
  T* data = nullptr;
  Index rows = 0, cols = 0, stride = 0;

  T* row(Index i) const { return data + i * stride; }
  explicit operator bool() const { return data != nullptr; }
};

inline constexpr Index kTileRows = 48;     // at a time, so that they stay in the L1 cache
inline constexpr Index kTilesPerRun = 16;  // short runs keep float32's rounding error small

template <class T>
inline void scale_row(const T* __restrict from, T scale, Index count, T* __restrict to) {
  for (Index c = 0; c < count; ++c) to[c] = scale * from[c];
}

template <class From, class To>
void copy(const Columns<const From> from, const Columns<To> to, int threads) {
  for_each_range(to.rows, count_parts(kEntryWork * to.rows * to.cols, threads),
                 [=](int, Index begin, Index end) {
                   for (Index i = begin; i < end; ++i) std::copy_n(from.row(i), to.cols, to.row(i));
                 });
}

// diag(row_scales) (A diag(column_scales) + weight B + F M). What is absent counts as 0, or as scales of 1.
template <class T>
struct Sum {
  Columns<const T> A, B, F, M;
  const T *row_scales = nullptr, *column_scales = nullptr;
  T weight = 0;
};

// Row i of A diag(column_scales) + weight B
template <class T>
inline void start_row(const Sum<T>& sum, Index i, Index cols, T* __restrict to) {
  if (const T* __restrict a = sum.A.row(i); sum.column_scales) {
    for (Index c = 0; c < cols; ++c) to[c] = a[c] * sum.column_scales[c];
  } else {
    for (Index c = 0; c < cols; ++c) to[c] = a[c];
  }
  if (!sum.B) return;
  const T* __restrict b = sum.B.row(i);
  for (Index c = 0; c < cols; ++c) to[c] += sum.weight * b[c];
}

// A row of `out` may be the same row of A, B or F.
template <class T>
void combine(const Sum<T> sum, const Columns<T> out, int threads) {
  constexpr Index kDepth = 128;  // rows of M at a time, for the cache's sake
  const Index width = padded<T>(out.cols), depth = sum.F.cols;
  const int parts = count_parts((kEntryWork + depth) * out.rows * width, threads);
  const Buffer<T> M(depth * width), tiles(parts * kTileRows * width);
  if (depth) copy_rows(sum.M.data, sum.M.stride, M.data(), width, depth, out.cols);
  for_each_range(out.rows, parts, [=, m = M.data(), all = tiles.data()](int part, Index begin, Index end) {
    T* tile = all + part * kTileRows * width;
    for (Index top = begin; top < end; top += kTileRows) {
      const Index rows = std::min(kTileRows, end - top);
      if (!sum.A) std::fill_n(tile, rows * width, T(0));
      for (Index i = 0; sum.A && i < rows; ++i) start_row(sum, top + i, out.cols, tile + i * width);
      for (Index k = 0; k < depth; k += kDepth) {
        blocks::Stream ahead{reinterpret_cast<std::uintptr_t>(sum.F.row(top + rows)),
                             blocks::kRows * sizeof(T) / 2};
        blocks::multiply<true>(rows, width, std::min(kDepth, depth - k),
                               blocks::Strided<T>{sum.F.row(top) + k, sum.F.stride, 1}, m + k * width, width,
                               tile, width, ahead);
      }
      for (Index i = 0; i < rows; ++i) {
        scale_row(tile + i * width, sum.row_scales ? sum.row_scales[top + i] : 1, out.cols, out.row(top + i));
      }
    }
  });
}

// `out` receives the sum over all tiles of add(first row, rows, the part's number, total), of `size` values.
template <class T, class Add>
void sum_over_tiles(Index count, int parts, Index size, double* out, Add add) {
  const Index stride = size + 64;  // a cache line or more between parts
  const Buffer<T> runs(parts * stride);
  const Buffer<double> totals(parts * stride);
  for_each_range(count, parts, [&](int part, Index begin, Index end) {
    T* run = &runs[part * stride];
    double* total = &totals[part * stride];
    for (Index first = begin; first < end; first += kTilesPerRun * kTileRows) {
      const Index last = std::min(end, first + kTilesPerRun * kTileRows);
      for (Index top = first; top < last; top += kTileRows)
        add(top, std::min(kTileRows, last - top), part, run);
      for (Index k = 0; k < size; ++k) total[k] += run[k], run[k] = 0;
    }
  });
  for_each_range(size, count_parts(kEntryWork * size * parts, parts), [&](int, Index begin, Index end) {
    std::fill(out + begin, out + end, 0.0);
    for (int part = 0; part < parts; ++part) {
      for (Index k = begin; k < end; ++k) out[k] += totals[part * stride + k];
    }
  });
}

// out = F' diag(weights) G, where null weights are 1.
template <class T>
void gram(const Columns<const T> F, const Columns<const T> G, const T* weights, Matrix<double> out,
          int threads) {
  const bool symmetric = F.data == G.data && F.cols == G.cols && F.stride == G.stride;
  const Index width = padded<T>(G.cols), band = symmetric ? blocks::kVectors * kLanes<T> : width;
  // Each part has its own sums, and they must stay small beside its rows.
  const int parts = count_parts((kEntryWork + F.cols) * F.rows * width,
                                int(std::min<Index>(threads, F.rows / (4 * F.cols + 1))));
  const Buffer<T> tiles(parts * kTileRows * width);
  const Buffer<double> sums(F.cols * width);
  sum_over_tiles<T>(F.rows, parts, F.cols * width, sums.data(),
                    [=, all = tiles.data()](Index top, Index rows, int part, T* total) {
                      T* tile = all + part * kTileRows * width;
                      for (Index i = 0; i < rows; ++i)
                        scale_row(G.row(top + i), weights ? weights[top + i] : 1, G.cols, tile + i * width);
                      blocks::Stream ahead{reinterpret_cast<std::uintptr_t>(F.row(top + rows)),
                                           blocks::kRows * sizeof(T) / 2};
                      for (Index left = 0; left < width;
                           left += band) {  // of a symmetric result, little above the diagonal
                        blocks::multiply<true>(F.cols - left, std::min(band, width - left), rows,
                                               blocks::Strided<T>{F.row(top) + left, 1, F.stride},
                                               tile + left, width, total + left * width + left, width, ahead);
                      }
                    });
  for (Index a = 0; a < F.cols; ++a) {
    for (Index b = 0; b < G.cols; ++b)
      out.row(a)[b] = sums[symmetric && a < b ? b * width + a : a * width + b];
  }
}

// The diagonal of that.
template <class T>
void column_products(const Columns<const T> F, const Columns<const T> G, const T* weights, double* out,
                     int threads) {
  const int parts = count_parts(kEntryWork * F.rows * F.cols, threads);
  sum_over_tiles<T>(F.rows, parts, F.cols, out, [=](Index top, Index rows, int, T* __restrict total) {
    for (Index i = top; i < top + rows; ++i) {
      const T *f = F.row(i), *g = G.row(i), weight = weights ? weights[i] : 1;
      for (Index c = 0; c < F.cols; ++c) total[c] += weight * f[c] * g[c];
    }
  });
}

// out[k] = U[i] . V[j] + a[i] + b[j], for i = rows[k] and j = cols[k]. A negative position adds nothing.
inline void paired_rows(const Columns<const double> U, const Columns<const double> V, const double* a,
                        const double* b, Index count, const std::int32_t* rows, const std::int32_t* cols,
                        double* out, int threads) {
  using Row = Eigen::Map<const Eigen::VectorXd>;
  std::vector<char> faults(count_parts(kEntryWork * count * (U.cols + 1), threads));
  for_each_range(count, int(faults.size()), [=, fault = faults.data()](int part, Index begin, Index end) {
    for (Index k = begin; k < end; ++k) {
      const Index i = rows[k], j = cols[k];
      if (i >= U.rows || j >= V.rows) return void(fault[part] = 1);
      const double term = i < 0 || j < 0 ? 0 : Row(U.row(i), U.cols).dot(Row(V.row(j), U.cols));
      out[k] = term + ((i < 0 ? 0 : a[i]) + (j < 0 ? 0 : b[j]));
    }
  });
  if (std::count(faults.begin(), faults.end(), 1)) throw std::out_of_range("a position is out of range");
}

}  // namespace bmfast::tall
