// Weighted least squares of every row, or every column, of a table on one design: half a sweep of weighted
// PCA.
//
// Each of these regressions has a lane of a vector, from its normal equations to their solution. They are
// formed in a basis in which a typical regression's Hessian is the identity, however widely the weights
// range. Given a copy of the table in floats, the regressions are solved in floats, apart from those that are
// too ill-conditioned.
#pragma once

#include <cmath>
#include <functional>
#include <numeric>
#include <vector>

#include "blocks.h"
#include "parallel.h"
#include "triangles.h"

namespace bmfast::regressions {

// The register block is kTerms entries of the normal equations by kVectors vectors of regressions, a strip.
inline constexpr int kTerms = blocks::kRows, kVectors = blocks::kVectors;
inline constexpr Index kDepth = 64;  // observations of a strip that stay in the L1 cache
inline constexpr Index kStrips = 8;  // that share the products of the design's columns
// Of a regression's mean curvature over its least pivot. Up to this, a step in floats has about three digits.
inline constexpr float kWorstCondition = 1e4f;
inline constexpr Index kSolved = -1;

// One number for each regression of a strip. Its vectors hide each other's latency in the small
// factorisations.
template <class T>
struct StripOf {
  using P = Pack<T>;
  using Strip = StripOf;
  P vectors[kVectors];

  StripOf() = default;
  StripOf(T value) { std::fill_n(vectors, kVectors, P(value)); }
  T* lanes() { return reinterpret_cast<T*>(vectors); }

  template <class Operation, class... Strips>
  static Strip each(Operation operation, const Strips&... strips) {
    Strip out;
    for (int v = 0; v < kVectors; ++v) out.vectors[v] = operation(strips.vectors[v]...);
    return out;
  }
  friend Strip operator+(const Strip& a, const Strip& b) { return each(std::plus<P>(), a, b); }
  friend Strip operator-(const Strip& a, const Strip& b) { return each(std::minus<P>(), a, b); }
  friend Strip operator*(const Strip& a, const Strip& b) { return each(std::multiplies<P>(), a, b); }
  friend Strip operator/(const Strip& a, const Strip& b) { return each(std::divides<P>(), a, b); }
  friend Strip max(const Strip& a, const Strip& b) {
    return each([](P x, P y) { return max(x, y); }, a, b);
  }
  friend Strip madd(const Strip& a, const Strip& b, const Strip& c) {
    return each([](P x, P y, P z) { return madd(x, y, z); }, a, b, c);
  }
  friend T largest(const Strip& a) {
    return largest(std::accumulate(a.vectors + 1, a.vectors + kVectors, a.vectors[0],
                                   [](P x, P y) { return max(x, y); }));
  }
  friend T sum(const Strip& a) {
    return sum(std::accumulate(a.vectors + 1, a.vectors + kVectors, a.vectors[0]));
  }
};

// Observation j of regression i lies at i * down + j * across.
template <class T>
struct Table {
  const T *values, *weights;
  Index down, across;
};

// The design's first `size` columns, made orthonormal under the typical weights `mass` and the penalty.
class Whitened {
 public:
  Whitened(Matrix<const double> design, const double* mass, const double* penalty, Index size)
      : first_basis_(rounded_up(design.rows, kDepth)),
        length_(first_basis_ + padded<double>(size)),
        columns_(size * length_) {
    Eigen::Map<Eigen::MatrixXd> columns(columns_.data(), length_, size);
    Eigen::VectorXd metric = Eigen::VectorXd::Zero(length_), weighted(length_);
    std::copy_n(mass, design.rows, metric.data()), std::copy_n(penalty, size, metric.data() + first_basis_);
    for (Index j = 0; j < design.rows; ++j) {
      for (Index c = 0; c < size; ++c) columns(j, c) = design.row(j)[c];
    }
    // Modified Gram-Schmidt. It turns the identity below the design into the change of basis.
    Eigen::VectorXd least(size);
    for (Index c = 0; c < size; ++c) {
      columns(first_basis_ + c, c) = 1;
      least[c] = kDependent * std::sqrt(metric.dot(columns.col(c).cwiseAbs2()));
    }
    for (Index c = 0; c < size; ++c) {
      if (least[c] > 0) columns.col(c) *= 1 / (std::sqrt(metric.dot(columns.col(c).cwiseAbs2())) + least[c]);
      weighted = metric.cwiseProduct(columns.col(c));
      for (Index k = c + 1; k < size; ++k) columns.col(k) -= weighted.dot(columns.col(k)) * columns.col(c);
    }
    for (Index a = 0; a < size; ++a) {
      for (Index b = 0; b <= a; ++b) {
        double& entry = ridge.emplace_back();
        for (Index k = 0; k <= b; ++k) entry += basis(a)[k] * penalty[k] * basis(b)[k];
      }
    }
  }

  std::vector<double> ridge;  // the penalty's Hessian in this basis, as a lower triangle

  // Zeros follow each column, up to a multiple of kDepth.
  const double* column(Index c) const { return columns_.data() + c * length_; }
  // The coefficients, of which the first c + 1 are not 0, that give that column from the design's.
  const double* basis(Index c) const { return column(c) + first_basis_; }

 private:
  static constexpr double kDependent =
      1e-14;  // a column with this share of its length left is rounding error
  Index first_basis_, length_;
  Buffer<double> columns_;
};

// Each row x of `x` minimises sum(w (design x - y)^2) / 2 + sum(penalty x^2) / 2 over its first `size`
// entries.
struct Problem {
  Table<double> table;
  Table<float> single;  // the same cells, or null
  Matrix<const double> design;
  const double* penalty;
  Index size;
  double damping;
  Matrix<double> x;
};

struct Totals {
  double squares = 0;    // sum(w (design x - y)^2) + sum(penalty x^2), before the step
  double decrement = 0;  // the step lowers that by this
  Index doubles = 0;     // regressions that were solved in doubles
};

// One thread's work on up to kStrips strips at a time.
template <class T>
class alignas(64) Worker {
  using P = Pack<T>;
  using Strip = StripOf<T>;
  static constexpr Index kLane = kLanes<T>;

 public:
  static constexpr Index kStrip = kVectors * kLane;

  Worker(const Problem& problem, Table<T> table, const Whitened& whitened)
      : problem_(problem),
        table_(table),
        whitened_(whitened),
        pairs_(Triangles::room(problem.size)),
        terms_(pairs_ + problem.size),
        features_(terms_ * kDepth),
        design_(problem.x.cols * kDepth),
        sums_(kStrips * terms_),
        solutions_(kStrips * problem.x.cols),
        weights_(kDepth),
        residuals_(kDepth) {}

  // The strips start at the regressions `firsts`. Each that it solves has that number replaced by kSolved.
  void solve(Index* firsts, Index strips) {
    const Index width = problem_.x.cols;
    const auto used = [&](Index s) { return std::min(kStrip, problem_.x.rows - firsts[s]); };
    std::fill_n(sums_.data(), strips * terms_, T(0));
    std::fill_n(solution(strips - 1), width, T(0));
    for (Index s = 0; s < strips; ++s) {
      for (Index i = 0; i < used(s); ++i) {
        const double* from = problem_.x.row(firsts[s] + i);
        for (Index c = 0; c < width; ++c) solution(s)[c].lanes()[i] = T(-from[c]);
      }
    }
    for (Index j = 0; j < problem_.design.rows; j += kDepth) {
      const Index depth = std::min(kDepth, problem_.design.rows - j);
      form_features(j, depth);
      for (Index s = 0; s < strips; ++s) {
        const auto [values, weights, down, across] = table_;
        const Index corner = firsts[s] * down + j * across;
        gather(weights + corner, down, across, used(s), depth, weights_.data());
        gather(values + corner, down, across, used(s), depth, residuals_.data());
        with_constant<kVectors>((used(s) + kLane - 1) / kLane,
                                [&](auto vectors) { this->template add_cells<vectors>(s, depth); });
      }
    }
    for (Index s = 0; s < strips; ++s) {
      if (!step(s)) continue;
      for (Index i = 0; i < used(s); ++i) {
        double* to = problem_.x.row(firsts[s] + i);
        for (Index c = 0; c < problem_.size; ++c) to[c] += solution(s)[c].lanes()[i];
      }
      firsts[s] = kSolved;
    }
  }

  Totals totals;

 private:
  // The solutions are held negated, so that a product adds into the values to give the residuals.
  Strip* solution(Index s) const { return solutions_.data() + s * problem_.x.cols; }
  Strip* sums(Index s) const { return sums_.data() + s * terms_; }

  // The products of the whitened columns in pairs, and then the columns themselves, from observation j on.
  void form_features(Index j, Index depth) {
    T *to = features_.data(), *columns = to + pairs_ * kDepth;
    for (Index a = 0; a < problem_.size; ++a) {
      T* own = columns + a * kDepth;
      convert(whitened_.column(a) + j, padded<T>(depth), own);
      for (Index b = 0; b <= a; ++b, to += kDepth) {
        const T* other = columns + b * kDepth;
        for (Index k = 0; k < depth; k += kLane) (P::load(own + k) * P::load(other + k)).store(to + k);
      }
    }
    convert(problem_.design.row(j), depth * problem_.x.cols, design_.data());
  }

  static void convert(const double* from, Index count, T* to) {
    std::transform(from, from + count, to, [](double value) { return T(value); });
  }

  // Lane i of to[k] becomes from[i * down + k * across], or 0 from lane `used` on. A stride must be 1.
  static void gather(const T* from, Index down, Index across, Index used, Index depth, Strip* to) {
    const Index whole = used / kLane;
    Index done = 0;
    if (used < kStrip) std::fill_n(to, depth, T(0));
    if (down == 1) {
      for (; done < depth; ++done) {
        for (int v = 0; v < kVectors; ++v) {
          if (v < whole) to[done].vectors[v] = P::load(from + done * across + v * kLane);
        }
      }
    } else {
      done = depth / kLane * kLane;
      for (Index v = 0; v < whole; ++v) {
        for (Index k = 0; k < done; k += kLane) {
          Eigen::internal::PacketBlock<typename P::Raw, kLane> tile;
          for (Index i = 0; i < kLane; ++i) tile.packet[i] = P::load(from + (v * kLane + i) * down + k).raw;
          Eigen::internal::ptranspose(tile);
          for (Index i = 0; i < kLane; ++i) to[k + i].vectors[v].raw = tile.packet[i];
        }
      }
    }
    for (Index k = used > whole * kLane ? 0 : done; k < depth; ++k) {
      for (Index i = k < done ? whole * kLane : 0; i < used; ++i)
        to[k].lanes()[i] = from[i * down + k * across];
    }
  }

  template <int Vectors>
  [[gnu::noinline]] void add_cells(Index s, Index depth) {
    const Index width = problem_.x.cols;
    Strip *weights = weights_.data(), *residuals = residuals_.data(), squares = T(0);
    add_product<Vectors>(design_.data(), depth, width, width, solution(s), residuals);
    for (Index k = 0; k < depth; ++k) {
      for (int v = 0; v < Vectors; ++v) {
        const P residual = residuals[k].vectors[v], weighted = residual * weights[k].vectors[v];
        residuals[k].vectors[v] = weighted, squares.vectors[v] = madd(weighted, residual, squares.vectors[v]);
      }
    }
    totals.squares += sum(squares);
    add_product<Vectors>(features_.data(), pairs_, depth, kDepth, weights, sums(s));
    add_product<Vectors>(features_.data() + pairs_ * kDepth, problem_.size, depth, kDepth, residuals,
                         sums(s) + pairs_);
  }

  // out += A cells, for an A of `count` rows that are `stride` apart. Blocks of nearly equal height leave
  // none so low that it waits for its own sums.
  template <int Vectors>
  static void add_product(const T* A, Index count, Index depth, Index stride, Strip* cells, Strip* out) {
    constexpr int kMost = kTerms * kVectors / Vectors;
    const blocks::Stream cached{reinterpret_cast<std::uintptr_t>(cells), 0};
    for (Index left = (count + kMost - 1) / kMost; left > 0; --left) {
      const Index height = count > (kMost - 1) * left ? kMost : std::min<Index>(count, kMost - 1);
      with_constant<kMost>(height, [&](auto rows) {
        blocks::block<true, rows, Vectors, T>(depth, {A, stride, 1}, cells->lanes(), kStrip, out->lanes(),
                                              kStrip, cached);
      });
      A += height * stride, out += height, count -= height;
    }
  }

  // A damped Newton step for a strip's regressions, which stay put along the directions that their cells
  // leave free. It leaves the steps in place of the solutions, unless floats are too coarse for them.
  [[gnu::noinline, gnu::flatten]] bool step(Index s) {
    const Index size = problem_.size;
    const TrianglesOf<Strip> H{sums(s), size};
    Strip *x = solution(s), *gradient = sums(s) + pairs_, trace = T(0), squares = T(0);
    for (Index e = 0; e < pairs_; ++e) H.entries[e] = H.entries[e] + T(whitened_.ridge[e]);
    for (Index c = 0; c < size; ++c) trace = trace + H.diagonal(c);
    for (Index k = 0; k < size; ++k) {
      if (problem_.penalty[k] == 0) continue;
      const Strip shrinkage = T(problem_.penalty[k]) * x[k];
      squares = madd(shrinkage, x[k], squares);
      for (Index c = k; c < size; ++c) gradient[c] = madd(T(whitened_.basis(c)[k]), shrinkage, gradient[c]);
    }
    const T share = T(problem_.damping / size);
    const Strip shift =
        Strip::each([share](P total) { return select(P(0) < total, share * total, 1); }, trace);
    H.factorise(shift, shift);
    totals.squares += sum(squares);
    if constexpr (std::is_same_v<T, float>) {
      Strip inverse = T(0);
      for (Index c = 0; c < size; ++c) inverse = max(inverse, H.diagonal(c));
      if (largest(inverse * trace) > kWorstCondition * T(size)) return false;
    }
    totals.decrement += sum(H.solve(gradient));
    for (Index k = 0; k < size; ++k) {
      Strip change = T(0);
      for (Index c = k; c < size; ++c) change = madd(T(whitened_.basis(c)[k]), gradient[c], change);
      x[k] = change;
    }
    return true;
  }

  const Problem& problem_;
  Table<T> table_;
  const Whitened& whitened_;
  Index pairs_, terms_;
  Buffer<T> features_, design_;
  Buffer<Strip> sums_, solutions_, weights_, residuals_;
};

// Solves the strips that start at the regressions `firsts`, and leaves there only those that it could not.
template <class T>
Totals solve_strips(const Problem& problem, Table<T> table, const Whitened& whitened,
                    std::vector<Index>& firsts, int threads) {
  const Index size = problem.size, strips = Index(firsts.size());
  const double work =
      double(strips) * Worker<T>::kStrip * problem.design.rows * (Triangles::room(size) + 2 * size);
  const int parts = count_parts(work, int(std::min<Index>(threads, strips)));
  std::vector<Worker<T>> workers;
  workers.reserve(parts);
  for (int part = 0; part < parts; ++part) workers.emplace_back(problem, table, whitened);
  for_each_range(strips, parts, [&](int part, Index begin, Index end) {
    for (Index s = begin; s < end; s += kStrips) workers[part].solve(&firsts[s], std::min(kStrips, end - s));
  });
  firsts.erase(std::remove(firsts.begin(), firsts.end(), kSolved), firsts.end());
  Totals totals;
  for (const Worker<T>& worker : workers) {
    totals.squares += worker.totals.squares, totals.decrement += worker.totals.decrement;
  }
  return totals;
}

// Moves each row of x to its minimum. `mass` is the typical weight of each of the design's rows.
inline Totals solve(const Problem& problem, const double* mass, int threads) {
  constexpr Index kWide = Worker<float>::kStrip;
  const Whitened whitened(problem.design, mass, problem.penalty, problem.size);
  std::vector<Index> wide, narrow;
  for (Index first = 0; first < problem.x.rows; first += kWide) wide.push_back(first);
  Totals totals;
  if (problem.single.values) totals = solve_strips(problem, problem.single, whitened, wide, threads);
  for (const Index begin : wide) {
    const Index end = std::min(begin + kWide, problem.x.rows);
    for (Index first = begin; first < end; first += Worker<double>::kStrip) narrow.push_back(first);
    totals.doubles += end - begin;
  }
  if (narrow.empty()) return totals;
  const Totals rest = solve_strips(problem, problem.table, whitened, narrow, threads);
  if (!problem.single.values) totals.squares = rest.squares;
  totals.decrement += rest.decrement;
  return totals;
}

}  // namespace bmfast::regressions
