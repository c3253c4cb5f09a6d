// The items whose inner products with a query are largest.
//
// Items are screened in float32, longest first, until the rest are too short to matter. Whatever that
// rounding cannot rule out is scored again in float64, so the answer is that of float64 throughout.
#pragma once

#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "parallel.h"

namespace bmfast {

// For each query, the sorted items that it may not be given: those from starts[q] up to ends[q].
struct Excluded {
  const Index *starts, *ends;
  const std::int32_t* items;

  bool holds(Index query, std::int32_t item) const {
    return std::binary_search(items + starts[query], items + ends[query], item);
  }
};

class Catalogue {
 public:
  using Item = std::int32_t;

  // `items` must be finite, and outlive the catalogue.
  explicit Catalogue(Matrix<const double> items)
      : items_(items),
        order_(items.rows),
        reach_((items.rows + kPanel - 1) / kPanel),
        panels_(reach_.size() * kPanel * items.cols),
        // Rounding both vectors and each partial sum moves a product of unit vectors by at most half of this.
        margin_(float(items.cols + 4) * std::numeric_limits<float>::epsilon()) {
    std::vector<double> lengths(items.rows);
    for (Index j = 0; j < items.rows; ++j) lengths[j] = vector(items.row(j)).stableNorm();
    std::iota(order_.begin(), order_.end(), 0);
    std::stable_sort(order_.begin(), order_.end(), [&](Item a, Item b) { return lengths[a] > lengths[b]; });
    const double unit = items.rows && lengths[order_[0]] > 0 ? lengths[order_[0]] : 1;
    for (Index k = 0; k < items.rows; ++k) {
      if (k % kPanel == 0) reach_[k / kPanel] = float(lengths[order_[k]] / unit) + margin_;
      float* to = panels_.data() + k / kPanel * kPanel * items.cols + k % kPanel;
      for (Index c = 0; c < items.cols; ++c) to[c * kPanel] = float(items.row(order_[k])[c] / unit);
    }
  }

  Index size() const { return items_.rows; }
  Index width() const { return items_.cols; }

  // Row q of `found` and `scores` receives query q's best items, best first, and the lower item first in a
  // tie. If too few are left, it ends with -1 and -inf. `allowed`, if given, marks the items to consider.
  void best(Matrix<const double> queries, const Excluded& excluded, const bool* allowed, Matrix<Item> found,
            Matrix<double> scores, int threads) const {
    if (found.cols == 0) return;
    const int parts = count_parts(double(queries.rows) * size() * width() / kLanes<float>, threads);
    const Index block = std::min(kBlock, queries.rows), room = 2 * found.cols + kPanel;
    std::vector<Candidate> candidates(parts * block * room);
    const Buffer<float> units(parts * block * width());
    for_each_range(queries.rows, parts, [&](int part, Index begin, Index end) {
      float* unit = units.data() + part * block * width();
      for (Index first = begin; first < end; first += block) {
        const Index count = std::min(block, end - first);
        Shortlist lists[kBlock];
        for (Index q = 0; q < count; ++q) {
          const double *query = queries.row(first + q), length = vector(query).stableNorm();
          for (Index c = 0; c < width(); ++c)
            unit[q * width() + c] = length > 0 ? float(query[c] / length) : 0;
          lists[q] = {query, candidates.data() + (part * block + q) * room, found.cols, room};
        }
        screen(unit, count, lists, [&](Index q, Item item) {
          return (!allowed || allowed[item]) && !excluded.holds(first + q, item);
        });
        for (Index q = 0; q < count; ++q) report(lists[q], found.row(first + q), scores.row(first + q));
      }
    });
  }

 private:
  using P = Pack<float>;
  static constexpr int kRows = 4, kVectors = 3;  // the register block
  static constexpr Index kPanel = kVectors * kLanes<float>;
  static constexpr Index kBlock = 32;  // queries that share a panel while it is in L1

  struct Candidate {
    Item item;
    float rough;
    double score;
  };

  // One query's candidates so far. No item whose rough score is below `least` can be among the `wanted` best.
  struct Shortlist {
    const double* query;
    Candidate* candidates;
    Index wanted, room, count = 0;
    float least = -std::numeric_limits<float>::infinity();
  };

  Eigen::Map<const Eigen::VectorXd> vector(const double* values) const { return {values, width()}; }

  template <class Eligible>
  void screen(const float* units, Index count, Shortlist* lists, Eligible eligible) const {
    float rough[kRows * kPanel];
    for (Index first = 0; first < size(); first += kPanel) {
      // Only the queries that this panel can still serve.
      Index open[kBlock], opened = 0;
      for (Index q = 0; q < count; ++q) {
        if (lists[q].least <= reach_[first / kPanel]) open[opened++] = q;
      }
      if (opened == 0) return;
      for (Index done = 0; done < opened; done += kRows) {
        const Index rows = std::min<Index>(kRows, opened - done);
        with_constant<kRows>(rows, [&](auto constant) {
          products<constant>(units, open + done, panels_.data() + first * width(), rough);
        });
        for (Index i = 0; i < rows; ++i) {
          const Index q = open[done + i];
          offer(lists[q], first, rough + i * kPanel, [&](Item item) { return eligible(q, item); });
        }
      }
    }
  }

  // out[i, k] = the product of the query chosen[i] with the panel's k-th item
  template <int Rows>
  [[gnu::noinline]] void products(const float* units, const Index* chosen, const float* panel,
                                  float* out) const {
    const Index depth = width();
    const float* query[Rows];
    P total[Rows * kVectors];
    for (int i = 0; i < Rows; ++i) query[i] = units + chosen[i] * depth;
#pragma GCC unroll 12
    for (int t = 0; t < Rows * kVectors; ++t) total[t] = 0.0f;
    for (Index c = 0; c < depth; ++c, panel += kPanel) {
#pragma GCC unroll 12
      for (int t = 0; t < Rows * kVectors; ++t) {
        total[t] = madd(P(query[t / kVectors][c]), P::load(panel + t % kVectors * kLanes<float>), total[t]);
      }
    }
#pragma GCC unroll 12
    for (int t = 0; t < Rows * kVectors; ++t) total[t].store(out + t * kLanes<float>);
  }

  // Adds those of a panel's items that may be among the best.
  template <class Eligible>
  void offer(Shortlist& list, Index first, const float* rough, Eligible eligible) const {
    P highest = P::load(rough);
    for (int v = 1; v < kVectors; ++v) highest = max(highest, P::load(rough + v * kLanes<float>));
    if (largest(highest) < list.least) return;
    for (Index k = 0; k < std::min(kPanel, size() - first); ++k) {
      const Item item = order_[first + k];
      if (rough[k] >= list.least && eligible(item)) list.candidates[list.count++] = {item, rough[k], 0};
    }
    if (list.count + kPanel > list.room) shorten(list);
  }

  // Cuts the list to the `wanted` best, of which it must have at least as many.
  void shorten(Shortlist& list) const {
    Candidate *begin = list.candidates, *last = begin + list.wanted - 1, *end = begin + list.count;
    std::nth_element(begin, last, end,
                     [](const Candidate& a, const Candidate& b) { return a.rough > b.rough; });
    list.least = std::max(list.least, last->rough - margin_);
    list.count = std::partition(last, end, [&](const Candidate& c) { return c.rough >= list.least; }) - begin;
    if (list.count > list.wanted) sort_exactly(list);
  }

  void sort_exactly(Shortlist& list) const {
    Candidate *begin = list.candidates, *end = begin + list.count;
    for (Candidate* c = begin; c < end; ++c) {
      const double score = vector(list.query).dot(vector(items_.row(c->item)));
      c->score = std::isnan(score) ? -std::numeric_limits<double>::infinity() : score;  // after an overflow
    }
    std::sort(begin, end, [](const Candidate& a, const Candidate& b) {
      return a.score > b.score || (a.score == b.score && a.item < b.item);
    });
    list.count = std::min(list.count, list.wanted);
  }

  void report(Shortlist& list, Item* found, double* scores) const {
    if (list.count > list.wanted) shorten(list);
    sort_exactly(list);
    for (Index k = 0; k < list.wanted; ++k) {
      found[k] = k < list.count ? list.candidates[k].item : -1;
      scores[k] = k < list.count ? list.candidates[k].score : -std::numeric_limits<double>::infinity();
    }
  }

  Matrix<const double> items_;
  std::vector<Item> order_;   // longest first
  std::vector<float> reach_;  // for each panel, a bound on the rough scores from there on
  Buffer<float> panels_;      // the items over the longest one's length, kPanel at a time, transposed
  float margin_;              // an item this far below another in rough score is below it in truth
};

}  // namespace bmfast
