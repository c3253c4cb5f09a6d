// One threaded pass over a layout's batches: scratch space, observations, and the sums that threads share.
#pragma once

#include <array>
#include <vector>

#include "kernels/losses.h"
#include "kernels/parallel.h"
#include "kernels/sparse_layout.h"

namespace bmfast {

// f(X) = sum of w * loss(x, y) over a layout's cells. A null w means 1. With `listed`, the layout is dense, y
// and w cover only the listed cells, and every other cell is an observed zero of weight 1.
template <class T>
struct Data {
  LossSpec loss;
  const T* y = nullptr;
  const T* w = nullptr;
  const SparseLayout* listed = nullptr;

  // y or w, if it has a value for each of the layout's cells
  const T* streamed(const T* values) const { return listed ? nullptr : values; }
};

// How much scratch a pass needs: tiles of a batch's rows, arrays of its cells, and values for each column.
struct Needs {
  Index width;
  int tiles, arrays;
  Index per_column = 0;
};

// One part's scratch and running sums.
template <class T>
class alignas(64) Workspace {
 public:
  template <class Layout>
  Workspace(const Layout& layout, const Needs& needs)
      : per_column(layout.cols() * needs.per_column),
        tile_size_(std::max<Index>(layout.batch_rows(needs.width), 1) * needs.width),
        array_size_(padded<T>(layout.batch_cells(needs.width)) + 64),
        tiles_(tile_size_ * needs.tiles),
        arrays_(array_size_ * needs.arrays) {}

  T* tile(int k) const { return tiles_.data() + k * tile_size_; }
  T* array(int k) const { return arrays_.data() + k * array_size_; }

  T* zeroed(int k, const Batch& batch, Index width) const {
    std::fill_n(tile(k), batch.rows * width, T(0));
    return tile(k);
  }

  // The batch's rows of a factor, padded to whole vectors. Tile k must serve this factor alone.
  const T* rows(int k, const Batch& batch, Matrix<const T> factor) const {
    if (padded<T>(factor.cols) == factor.cols) return factor.row(batch.row);
    copy_rows(factor.row(batch.row), factor.cols, tile(k), padded<T>(factor.cols), batch.rows, factor.cols);
    return tile(k);
  }

  // The batch's observations. Unlisted zeros are spelt out in arrays k and k + 1.
  Data<T> observed(int k, const Batch& batch, const Data<T>& data) const {
    if (!data.listed) return {data.loss, data.y + batch.cell, data.w ? data.w + batch.cell : nullptr};
    const SparseLayout& listed = *data.listed;
    const auto spell_out = [&](const T* values, T elsewhere, T* to) {
      std::fill_n(to, batch.cells, elsewhere);
      for (Index i = 0; i < batch.rows; ++i) {
        for (Index cell = listed.start(batch.row + i); cell < listed.start(batch.row + i + 1); ++cell) {
          to[i * listed.cols() + listed.columns()[cell]] = values[cell];
        }
      }
      return to;
    };
    return {data.loss, spell_out(data.y, 0, array(k)), data.w ? spell_out(data.w, 1, array(k + 1)) : nullptr};
  }

  Buffer<T> per_column;
  std::array<double, 3> sums{};

 private:
  Index tile_size_, array_size_;
  Buffer<T> tiles_, arrays_;
};

// `arrays` for the kernel itself, and room after them for Workspace::observed.
template <class T>
int with_observed(int arrays, const Data<T>& data) {
  return data.listed ? arrays + 2 : arrays;
}

template <unsigned Want, class T>
inline double evaluate(const Data<T>& data, const Batch& batch, const T* x, Outputs<T> out) {
  return evaluate<Want>(data.loss, batch.cells, x, data.y, data.w, out);
}

template <class T>
inline void store_rows(const T* tile, const Batch& batch, Matrix<T> out) {
  copy_rows(tile, padded<T>(out.cols), out.row(batch.row), out.cols, batch.rows, out.cols);
}

// Runs body(batch, workspace) over all rows. Each part sums into its own copy of the columns' results, in
// place of atomics.
template <class T>
class Pass {
 public:
  template <class Layout, class Body>
  Pass(const Layout& layout, const Needs& needs, int threads, Body&& body) : threads_(threads) {
    // A part must also repay clearing and adding its copy.
    const Index repaid = needs.per_column ? layout.cells() / layout.cols() / 2 : threads;
    const int parts =
        count_parts(double(layout.cells()) * (needs.width + 8), std::min<Index>(threads, repaid));
    for (int part = 0; part < parts; ++part) workspaces_.emplace_back(layout, needs);
    for_each_part(parts, [&](int part) {
      const Index end = layout.split(part + 1, parts);
      for (Index row = layout.split(part, parts); row < end;) {
        const Batch batch = layout.batch(row, end, needs.width);
        body(batch, workspaces_[part]);
        row += batch.rows;
      }
    });
  }

  double sum(int k) const {
    double total = 0;
    for (const auto& workspace : workspaces_) total += workspace.sums[k];
    return total;
  }

  // Adds up the first `count` values of each part's tile k.
  void sum_tiles(int k, Index count, double* out) const {
    std::fill_n(out, count, 0.0);
    for (const auto& workspace : workspaces_) {
      for (Index c = 0; c < count; ++c) out[c] += workspace.tile(k)[c];
    }
  }

  // Combines the parts' per-column results, which begin at `offset` and have rows of length `stride`.
  template <class Combine = std::plus<T>>
  void reduce(Matrix<T> out, Index stride, Index offset = 0, Combine combine = {}) const {
    const int parts = count_parts(double(out.rows) * stride * workspaces_.size(), threads_);
    for_each_range(out.rows, parts, [&](int, Index begin, Index end) {
      T* total = workspaces_[0].per_column.data() + offset;
      for (std::size_t part = 1; part < workspaces_.size(); ++part) {
        const T* more = workspaces_[part].per_column.data() + offset;
        for (Index k = begin * stride; k < end * stride; ++k) total[k] = combine(total[k], more[k]);
      }
      copy_rows(total + begin * stride, stride, out.row(begin), out.cols, end - begin, out.cols);
    });
  }

 private:
  int threads_;
  std::vector<Workspace<T>> workspaces_;
};

template <class T>
using Values = Eigen::Map<const Eigen::Array<T, Eigen::Dynamic, 1>>;

// The total of run(first, length) over short runs of [0, count), which keep float32's rounding error small.
template <class Run>
inline double sum_of_runs(Index count, Run run) {
  constexpr Index kRun = 512;
  double total = 0;
  for (Index first = 0; first < count; first += kRun) total += run(first, std::min(kRun, count - first));
  return total;
}

// sum of a[k] * b[k]
template <class T>
inline double dot(Index count, const T* a, const T* b) {
  return sum_of_runs(count,
                     [=](Index k, Index n) { return (Values<T>(a + k, n) * Values<T>(b + k, n)).sum(); });
}

// sum of h[k] * t[k]^2, where a null h means 1
template <class T>
inline double weighted_square(Index count, const T* h, const T* t) {
  if (!h) return dot(count, t, t);
  return sum_of_runs(
      count, [=](Index k, Index n) { return (Values<T>(h + k, n) * Values<T>(t + k, n).square()).sum(); });
}

}  // namespace bmfast
