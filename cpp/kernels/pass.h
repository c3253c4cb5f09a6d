// One threaded pass over a layout's batches: scratch space, observations, and the sums that threads share.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "losses.h"
#include "mailbox.h"
#include "parallel.h"
#include "sparse_layout.h"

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

  bool plain_squares() const { return loss.kind == LossKind::kSquared && !listed; }
};

// The values in a cache line, and the least whole number of lines that holds `count` values.
template <class T>
inline constexpr Index kLine = 64 / sizeof(T);

template <class T>
constexpr Index whole_lines(Index count) {
  return rounded_up(count, kLine<T>);
}

// How much scratch a pass needs: tiles of a batch's rows, arrays of its cells, and values for each column.
struct Needs {
  Index width;
  int tiles, arrays;
  Index per_column = 0;
  bool only_scattered = false;

  // For a pass that adds to its columns only through Workspace::scatter.
  static Needs scattering(Index width, int tiles, int arrays) { return {width, tiles, arrays, width, true}; }
};

template <class Layout>
int useful_parts(const Layout& layout, const Needs& needs, int threads) {
  return count_parts(double(layout.cells()) * (needs.width + 8), threads);
}

// How many parts may have their own copy of the columns' results. Each must repay clearing and adding it, and
// however many cores there are, the copies stay small beside the data.
template <class Layout>
Index affordable_copies(const Layout& layout, const Needs& needs) {
  constexpr Index kValuesPerCell = 2, kFewValues = 1 << 22, kFewCopies = 2;
  if (!needs.per_column) return std::numeric_limits<Index>::max();
  const Index values = std::max(kValuesPerCell * layout.cells(), kFewValues);
  const Index small = std::max(values / (layout.cols() * needs.per_column), kFewCopies);
  return std::clamp<Index>(layout.cells() / layout.cols() / 2, 1, small);
}

// One part's scratch and running sums. The part's own thread clears them.
template <class T>
class alignas(64) Workspace {
 public:
  template <class Layout>
  Workspace(const Layout& layout, const Needs& needs, Index columns)
      : tile_size_(whole_lines<T>(std::max<Index>(layout.batch_rows(needs.width), 1) * needs.width)),
        array_size_(whole_lines<T>(layout.batch_cells(needs.width)) + 64),
        tiles_size_(tile_size_ * needs.tiles + kLine<T>),
        scratch_size_(tiles_size_ + array_size_ * needs.arrays),
        storage_(sort::uncleared<T>(scratch_size_ + columns * needs.per_column + 2 * kLine<T>)),
        scratch_(storage_.get() + -reinterpret_cast<std::uintptr_t>(storage_.get()) / sizeof(T) % kLine<T>),
        per_column(scratch_ + scratch_size_, columns * needs.per_column) {}

  T* tile(int k) const { return scratch_ + k * tile_size_; }
  T* array(int k) const { return scratch_ + tiles_size_ + k * array_size_; }
  void clear_scratch() const { std::fill_n(scratch_, scratch_size_, T(0)); }

  // The columns' results += Z' u, over a batch
  template <class Layout>
  void scatter(const Layout& layout, const Batch& batch, const T* z, const T* u, Index width,
               const T* streamed = nullptr) {
    mailbox ? mailbox->post(batch, z, u) : layout.scatter(batch, z, u, width, per_column.data(), streamed);
  }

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

 private:
  Index tile_size_, array_size_, tiles_size_, scratch_size_;
  std::unique_ptr<T[]> storage_;
  T* scratch_;

 public:
  Eigen::Map<Eigen::Array<T, Eigen::Dynamic, 1>> per_column;
  std::optional<Mailbox<T>> mailbox;
  std::array<double, 3> sums{};
  Index batches_done = 0;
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

// Runs body(batch, workspace) over all rows. In place of atomics, each part sums into its own copy of the
// columns' results, or else all share one copy through mailboxes.
template <class T>
class Pass {
 public:
  template <class Layout>
  [[gnu::noinline]] Pass(const Layout& layout, const Needs& needs, int threads,
                         Callback<const Batch&, Workspace<T>&> body)
      : threads_(threads) {
    const int parts = open_workspaces(layout, needs);
    std::vector<Index> next(parts), ends(parts);
    for (int part = 0; part < parts; ++part) {
      next[part] = layout.split(part, parts), ends[part] = layout.split(part + 1, parts);
    }
    // Without mailboxes, one round does it all.
    bool first_round = true;
    do {
      for_each_part(parts, [&](int part) {
        Workspace<T>& work = workspaces_[part];
        if (first_round) clear(part);
        if (work.mailbox) work.mailbox->clear();
        Index row = next[part];
        for (; row < ends[part] && !(work.mailbox && work.mailbox->full()); ++work.batches_done) {
          const Batch batch = layout.batch(row, ends[part], needs.width);
          body(batch, work);
          row += batch.rows;
        }
        next[part] = row;
        if (work.mailbox) work.mailbox->group();
      });
      if (copies_ < parts) deliver();
      first_round = false;
    } while (next != ends);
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
    constexpr Index kRun = 1024;  // values that stay in the L1 cache from one copy to the next
    const Index count = out.rows * out.cols, length = stride == out.cols ? count : out.cols;
    const int parts = count_parts(kMemoryWork * count * copies_, threads_);
    for_each_range(count, parts, [&](int, Index begin, Index end) {
      for (Index run; begin < end; begin += run) {
        run = std::min({kRun, end - begin, length - begin % length});
        const Index at = offset + begin / length * stride + begin % length;
        T* total = std::copy_n(workspaces_[0].per_column.data() + at, run, out.data + begin) - run;
        for (int copy = 1; copy < copies_; ++copy) {
          const T* more = workspaces_[copy].per_column.data() + at;
          for (Index k = 0; k < run; ++k) total[k] = combine(total[k], more[k]);
        }
      }
    });
  }

 private:
  static constexpr double kMemoryWork = 4;  // the cost of a value from another core, in multiply-adds
  static constexpr int kMailGain = 3;       // mailboxes must put this many times the threads to work

  // Returns the number of parts.
  template <class Layout>
  int open_workspaces(const Layout& layout, const Needs& needs) {
    const int useful = useful_parts(layout, needs, threads_);
    copies_ = int(std::min<Index>(useful, affordable_copies(layout, needs)));
    if constexpr (std::is_same_v<Layout, SparseLayout>) {
      if (needs.only_scattered && useful >= kMailGain * copies_) {
        for (int part = 0; part < useful; ++part) {
          auto& work = workspaces_.emplace_back(layout, needs, part == 0 ? layout.cols() : 0);
          work.mailbox.emplace(layout, needs.width, useful);
        }
        copies_ = 1;
        return useful;
      }
    }
    for (int part = 0; part < copies_; ++part) workspaces_.emplace_back(layout, needs, layout.cols());
    return copies_;
  }

  // A part's scratch, and its copy or its share of the only one.
  void clear(int part) {
    workspaces_[part].clear_scratch();
    if (!workspaces_[part].mailbox) return void(workspaces_[part].per_column.setZero());
    auto& shared = workspaces_[0].per_column;
    const Index parts = workspaces_.size();
    std::fill(shared.data() + shared.size() * part / parts,
              shared.data() + shared.size() * (part + 1) / parts, T(0));
  }

  void deliver() {
    for_each_part(int(workspaces_.size()), [&](int owner) {
      for (const auto& work : workspaces_) work.mailbox->deliver(owner, workspaces_[0].per_column.data());
    });
  }

  int threads_, copies_ = 1;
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
