// A sparse symmetric matrix C with no diagonal, and the work that max-cut does on it.
#pragma once

#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "parallel.h"

namespace bmfast {

struct Graph {
  std::vector<Index> starts;
  std::vector<std::int32_t> neighbours;
  std::vector<double> weights;
  // The vertices by colour. No edge joins two of one colour, so their updates are independent.
  std::vector<std::int32_t> order;
  std::vector<Index> colour_starts;

  Index size() const { return Index(starts.size()) - 1; }
  double degree() const { return double(weights.size()) / std::max<Index>(size(), 1); }

  void colour() {
    const Index n = size();
    std::vector<Index> colours(n, n), taken_by(n + 1, -1);
    colour_starts.assign(1, 0);
    for (Index i = 0; i < n; ++i) {
      for (Index e = starts[i]; e < starts[i + 1]; ++e) taken_by[colours[neighbours[e]]] = i;
      for (colours[i] = 0; taken_by[colours[i]] == i;) ++colours[i];
      if (colours[i] + 1 == Index(colour_starts.size())) colour_starts.push_back(0);
      ++colour_starts[colours[i] + 1];
    }
    std::partial_sum(colour_starts.begin(), colour_starts.end(), colour_starts.begin());
    std::vector<Index> next = colour_starts;
    order.resize(n);
    for (Index i = 0; i < n; ++i) order[next[colours[i]]++] = std::int32_t(i);
  }
};

// out = row i of C X.
template <class T>
inline void gather(const Graph& C, Index i, const T* X, Index cols, T* out) {
  const Index begin = C.starts[i], end = C.starts[i + 1];
  Index j = 0;
  while (cols - j >= kLanes<T>) {
    with_constant<8>((cols - j) / kLanes<T>, [&](auto packs) {
      Pack<T> sums[packs];
      for (auto& each : sums) each = T(0);
      for (Index e = begin; e < end; ++e) {
        const Pack<T> weight = T(C.weights[e]);
        const T* row = X + C.neighbours[e] * cols + j;
        for (int k = 0; k < packs; ++k) sums[k] = madd(weight, Pack<T>::load(row + k * kLanes<T>), sums[k]);
      }
      for (int k = 0; k < packs; ++k, j += kLanes<T>) sums[k].store(out + j);
    });
  }
  for (; j < cols; ++j) {
    T total = 0;
    for (Index e = begin; e < end; ++e) total += T(C.weights[e]) * X[C.neighbours[e] * cols + j];
    out[j] = total;
  }
}

// out = (C + diag(shift)) X.
inline void multiply(const Graph& C, const double* shift, Matrix<const double> X, Matrix<double> out,
                     int threads) {
  const int parts = count_parts(4.0 * C.weights.size() + double(C.weights.size()) * X.cols, threads);
  for_each_range(C.size(), parts, [&](int, Index begin, Index end) {
    if (X.cols == 1) {
      for (Index i = begin; i < end; ++i) {
        double total = shift[i] * X.data[i];
        for (Index e = C.starts[i]; e < C.starts[i + 1]; ++e) total += C.weights[e] * X.data[C.neighbours[e]];
        out.data[i] = total;
      }
      return;
    }
    for (Index i = begin; i < end; ++i) {
      gather(C, i, X.data, X.cols, out.row(i));
      for (Index j = 0; j < X.cols; ++j) out.row(i)[j] += shift[i] * X.row(i)[j];
    }
  });
}

// Each unit row u of W in turn goes past its best place, v = -g / |g| with g its row of C W, to the direction
// of v + overshoot (v - u). Returns the sum of |g| |v - u|^2. The width is a multiple of the vector width.
template <class T>
double update_rows(const Graph& C, Matrix<T> W, T overshoot, int threads) {
  using P = Pack<T>;
  const Index stride = W.cols + 64 / sizeof(T);
  const Buffer<T> scratch(threads * stride);
  std::vector<double> moved(threads);
  for (std::size_t colour = 0; colour + 1 < C.colour_starts.size(); ++colour) {
    const Index first = C.colour_starts[colour], count = C.colour_starts[colour + 1] - first;
    for_each_range(count, count_parts(count * (C.degree() + 4) * W.cols / 2, threads),
                   [&](int part, Index begin, Index end) {
                     T* g = scratch.data() + part * stride;
                     P total = T(0);
                     for (Index k = first + begin; k < first + end; ++k) {
                       T* u = W.row(C.order[k]);
                       gather<T>(C, C.order[k], W.data, W.cols, g);
                       P gg = T(0), gu = T(0), uu = T(0);
                       for (Index j = 0; j < W.cols; j += kLanes<T>) {
                         const P a = P::load(g + j), b = P::load(u + j);
                         gg = madd(a, a, gg), gu = madd(a, b, gu), uu = madd(b, b, uu);
                       }
                       T sums[4];
                       store_sums(gg, gu, uu, uu, sums);
                       if (!(sums[0] > std::numeric_limits<T>::min())) continue;
                       const T length = std::sqrt(sums[0]), inverse = 1 / length, ahead = 1 + overshoot;
                       const T scale =
                           1 / std::sqrt(ahead * ahead +
                                         overshoot * (overshoot * sums[2] + 2 * ahead * sums[1] * inverse));
                       P distance = T(0);
                       for (Index j = 0; j < W.cols; j += kLanes<T>) {
                         const P v = P::load(g + j) * P(-inverse), step = v - P::load(u + j);
                         distance = madd(step, step, distance);
                         (madd(P(overshoot), step, v) * P(scale)).store(u + j);
                       }
                       total = madd(distance, P(length), total);
                     }
                     moved[part] += sum(total);
                   });
  }
  return std::accumulate(moved.begin(), moved.end(), 0.0);
}

// Lowers x' C x over signs x by single flips. Pass p also takes flips that cost less than a random share of
// allowances[p], to cross plateaus and low ridges. Plain descent follows, to a local minimum.
inline void flip_signs(const Graph& C, double* x, const double* allowances, Index passes) {
  std::vector<double> field(C.size());
  for (Index i = 0; i < C.size(); ++i) gather(C, i, x, 1, &field[i]);
  std::uint64_t state = 1;
  // The limit on the passes ends a cycle that rounding errors in the field could cause.
  for (Index pass = 0, flips = 1; pass < passes || (flips && pass < passes + 1000); ++pass) {
    const double allowance = pass < passes ? allowances[pass] * 0x1p-32 : 0;
    flips = pass < passes;
    for (Index i = 0; i < C.size(); ++i) {
      state = state * 6364136223846793005u + 1442695040888963407u;  // Knuth's MMIX generator
      if (!(-x[i] * field[i] < allowance * double(std::int64_t(state >> 32)))) continue;
      x[i] = -x[i], ++flips;
      for (Index e = C.starts[i]; e < C.starts[i + 1]; ++e) field[C.neighbours[e]] += 2 * x[i] * C.weights[e];
    }
  }
}

}  // namespace bmfast
