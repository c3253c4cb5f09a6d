// A scatter for wide data, where threads cannot each afford a copy of the columns' results.
//
// Each column has one owner among the threads. In a round, every thread posts some thousands of terms z_ij
// u_i to its mailbox, and then adds the terms for its own columns from all the mailboxes, in their order.
#pragma once

#include "sparse_layout.h"

namespace bmfast {

template <class T>
class Mailbox {
 public:
  Mailbox(const SparseLayout& layout, Index width, int owners)
      : layout_(layout),
        width_(width),
        first_(owners + 1),
        posted_(sort::uncleared<Term>(kTerms + kPostsPerBatch * layout.batch_cells(width))),
        sorted_(sort::uncleared<Term>(kTerms + kPostsPerBatch * layout.batch_cells(width))),
        rows_(sort::uncleared<T>(kRowValues + kPostsPerBatch * kBatchRows * width)) {}

  void clear() { count_ = row_count_ = 0; }
  bool full() const { return count_ >= kTerms || row_count_ * width_ >= kRowValues; }

  void post(const Batch& batch, const T* z, const T* u) {
    std::copy_n(u, batch.rows * width_, rows_.get() + row_count_ * width_);
    Term* to = posted_.get() + count_;
    const Index* start = layout_.starts() + batch.row;
    const Column* column = layout_.columns() + batch.cell;
    for (Index i = 0, k = 0; i < batch.rows; ++i) {
      const auto row = std::int32_t(row_count_ + i);
      for (const Index end = start[i + 1] - batch.cell; k < end; ++k) to[k] = {column[k], row, z[k]};
    }
    count_ += batch.cells, row_count_ += batch.rows;
  }

  // Groups the posted terms by owner, each group in the order of posting.
  void group() {
    // A multiplicative hash (Knuth's) spreads popular neighbours, but keeps those that share a cache line.
    const auto owner = [owners = first_.size() - 1](const Term& term) {
      return std::uint64_t(std::uint32_t(term.column / 4) * 2654435761u) * owners >> 32;
    };
    std::fill(first_.begin(), first_.end(), 0);
    for (Index k = 0, count = count_; k < count; ++k) ++first_[owner(posted_[k])];
    std::partial_sum(first_.begin(), first_.end(), first_.begin());
    for (Index k = count_ - 1; k >= 0; --k) sorted_[--first_[owner(posted_[k])]] = posted_[k];
  }

  // out_j += z_ij u_i for one owner's terms
  void deliver(int owner, T* out) const {
    using P = Pack<T>;
    const Term* terms = sorted_.get();
    const T* rows = rows_.get();
    for (Index k = first_[owner], end = first_[owner + 1], width = width_; k < end; ++k) {
      const Term &term = terms[k], &later = terms[std::min(k + kAhead, end - 1)];
      prefetch(out, later.column * width, width), prefetch(rows, later.row * width, width);
      const P scale = term.z;
      const T* from = rows + term.row * width;
      T* to = out + term.column * width;
      for (Index c = 0; c < width; c += kLanes<T>)
        madd(scale, P::load(from + c), P::load(to + c)).store(to + c);
    }
  }

 private:
  using Column = SparseLayout::Column;
  struct Term {
    Column column;
    std::int32_t row;
    T z;
  };

  // A round's terms and rows stay in the L2 cache, and take long enough to repay waking the threads.
  static constexpr Index kTerms = 8192, kRowValues = 32768;
  static constexpr Index kPostsPerBatch = 2;  // the Hessian product's
  static constexpr Index kAhead = 8;          // terms by which a prefetch leads

  const SparseLayout& layout_;
  Index width_, count_ = 0, row_count_ = 0;
  std::vector<Index> first_;
  std::unique_ptr<Term[]> posted_, sorted_;
  std::unique_ptr<T[]> rows_;
};

}  // namespace bmfast
