// Weighted least squares of every row, or every column, of a table on one design: half a sweep of weighted
// PCA.
//
// Each line of the table has a lane of a vector, from its normal equations to their solution. They are formed
// in a basis in which a typical line's Hessian is the identity, however widely the weights range.
#pragma once

#include <cmath>
#include <vector>

#include "kernels/parallel.h"
#include "kernels/triangles.h"

namespace bmfast::regressions {

using P = Pack<double>;
inline constexpr Index kLane = kLanes<double>;
// The register block is kTerms entries of the normal equations by kVectors vectors of lines, a strip.
inline constexpr int kTerms = 4, kVectors = 3;
inline constexpr Index kStrip = kVectors * kLane;
inline constexpr Index kDepth = 64;  // observations of a strip that stay in the L1 cache
inline constexpr Index kStrips = 8;  // that share the products of the design's columns

constexpr Index rounded_up(Index count, Index unit) { return (count + unit - 1) / unit * unit; }

// Observation j of line i lies at i * down + j * across.
struct Table {
  const double *values, *weights;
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
  }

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

// Each line x minimises sum(w (design x - y)^2) / 2 + sum(penalty x^2) / 2 over its first `size` entries.
struct Problem {
  Table table;
  Matrix<const double> design;
  const double* penalty;
  Index size;
  double damping;
  Matrix<double> x;
};

struct Totals {
  double squares = 0;    // sum(w (design x - y)^2) + sum(penalty x^2), before the step
  double decrement = 0;  // the step lowers that by this
};

// One thread's work on up to kStrips strips at a time.
class alignas(64) Worker {
 public:
  Worker(const Problem& problem, const Whitened& whitened)
      : problem_(problem),
        whitened_(whitened),
        pairs_(rounded_up(Triangles::room(problem.size), kTerms)),
        terms_(pairs_ + rounded_up(problem.size, kTerms)),
        features_(terms_ * kDepth),
        sums_(kStrips * terms_ * kStrip),
        lines_(kStrips * problem.x.cols * kStrip),
        cells_(2 * kDepth * kStrip),
        system_(terms_) {}

  void solve(Index first, Index count, const double* ridge) {
    const Index strips = (count + kStrip - 1) / kStrip, width = problem_.x.cols;
    std::fill_n(sums_.data(), strips * terms_ * kStrip, 0.0);
    for (Index i = 0; i < strips * kStrip; ++i) {
      for (Index c = 0; c < width; ++c) line(i)[c * kStrip] = i < count ? problem_.x.row(first + i)[c] : 0;
    }
    for (Index j = 0; j < problem_.design.rows; j += kDepth) {
      const Index depth = std::min(kDepth, problem_.design.rows - j);
      form_features(j);
      for (Index i = 0; i < count; i += kStrip) {
        const Index used = std::min(kStrip, count - i);
        copy_cells(first + i, used, j, depth);
        with_constant<kVectors>((used + kLane - 1) / kLane,
                                [&](auto vectors) { add_cells<vectors>(i, j, depth); });
      }
    }
    for (Index i = 0; i < count; i += kLane) step(i, ridge);
    for (Index i = 0; i < count; ++i) {
      for (Index c = 0; c < problem_.size; ++c) problem_.x.row(first + i)[c] = line(i)[c * kStrip];
    }
  }

  Totals totals;

 private:
  // Line i's entries, and its sums, are kStrip apart.
  double* line(Index i) const { return lines_.data() + i / kStrip * problem_.x.cols * kStrip + i % kStrip; }
  double* sums(Index i) const { return sums_.data() + i / kStrip * terms_ * kStrip + i % kStrip; }

  // The products of the whitened columns in pairs, and then the columns themselves, from observation j on.
  void form_features(Index j) {
    double* to = features_.data();
    for (Index a = 0; a < problem_.size; ++a) {
      const double* own = whitened_.column(a) + j;
      for (Index b = 0; b <= a; ++b, to += kDepth) {
        const double* other = whitened_.column(b) + j;
        for (Index k = 0; k < kDepth; k += kLane) (P::load(own + k) * P::load(other + k)).store(to + k);
      }
      std::copy_n(own, kDepth, features_.data() + (pairs_ + a) * kDepth);
    }
  }

  // A strip's weights and then its values, with no weight in the lanes that are not used.
  void copy_cells(Index first, Index used, Index j, Index depth) {
    const Table table = problem_.table;
    double* to = cells_.data();
    if (used < kStrip) std::fill_n(to, 2 * kDepth * kStrip, 0.0);
    for (const double* from : {table.weights, table.values}) {
      from += first * table.down + j * table.across;
      for (Index k = 0; k < depth; ++k, from += table.across) {
        if (used < kStrip) {
          for (Index i = 0; i < used; ++i) to[k * kStrip + i] = from[i * table.down];
        } else if (table.down == 1) {
          for (Index i = 0; i < kStrip; i += kLane) P::load(from + i).store(to + k * kStrip + i);
        } else {
          for (Index i = 0; i < kStrip; ++i) to[k * kStrip + i] = from[i * table.down];
        }
      }
      to += kDepth * kStrip;
    }
  }

  template <int Vectors>
  [[gnu::noinline]] void add_cells(Index i, Index j, Index depth) {
    double *weights = cells_.data(), *pulls = weights + kDepth * kStrip, *total = sums(i);
    const double *x = line(i), *design = problem_.design.row(j);
    P squares = 0.0;
    for (Index k = 0, width = problem_.x.cols; k < depth; ++k, design += width) {
      P residual[Vectors];
      for (int v = 0; v < Vectors; ++v) residual[v] = -P::load(pulls + k * kStrip + v * kLane);
      for (Index c = 0; c < width; ++c) {
        for (int v = 0; v < Vectors; ++v)
          residual[v] = madd(design[c], P::load(x + c * kStrip + v * kLane), residual[v]);
      }
      P more = 0.0;
      for (int v = 0; v < Vectors; ++v) {
        const P weighted = residual[v] * P::load(weights + k * kStrip + v * kLane);
        weighted.store(pulls + k * kStrip + v * kLane);
        more = madd(weighted, residual[v], more);
      }
      squares = squares + more;
    }
    totals.squares += sum(squares);
    for (Index term = 0; term < terms_; term += kTerms) {
      add_block<Vectors>(depth, features_.data() + term * kDepth, term < pairs_ ? weights : pulls,
                         total + term * kStrip);
    }
  }

  template <int Vectors>
  static void add_block(Index depth, const double* features, const double* cells, double* out) {
    P total[kTerms * Vectors];
    const auto target = [out](int t) { return out + t / Vectors * kStrip + t % Vectors * kLane; };
#pragma GCC unroll 12
    for (int t = 0; t < kTerms * Vectors; ++t) total[t] = P::load(target(t));
    for (Index k = 0; k < depth; ++k, cells += kStrip) {
#pragma GCC unroll 12
      for (int t = 0; t < kTerms * Vectors; ++t) {
        total[t] = madd(features[t / Vectors * kDepth + k], P::load(cells + t % Vectors * kLane), total[t]);
      }
    }
#pragma GCC unroll 12
    for (int t = 0; t < kTerms * Vectors; ++t) total[t].store(target(t));
  }

  // A damped Newton step for a vector of lines, which stay put along the directions that their cells leave
  // free.
  void step(Index i, const double* ridge) {
    const Index size = problem_.size;
    const Triangles H{system_.data(), size};
    const double* total = sums(i);
    double* x = line(i);
    P *gradient = system_.data() + pairs_, trace = 0.0, squares = 0.0;
    for (Index e = 0; e < Triangles::room(size); ++e) H.entries[e] = P::load(total + e * kStrip) + ridge[e];
    for (Index c = 0; c < size; ++c)
      gradient[c] = P::load(total + (pairs_ + c) * kStrip), trace = trace + H.diagonal(c);
    for (Index k = 0; k < size; ++k) {
      if (problem_.penalty[k] == 0) continue;
      const P own = P::load(x + k * kStrip), pull = problem_.penalty[k] * own;
      squares = madd(pull, own, squares);
      for (Index c = k; c < size; ++c) gradient[c] = madd(whitened_.basis(c)[k], pull, gradient[c]);
    }
    const P shift = select(P(0.0) < trace, (problem_.damping / size) * trace, 1.0);
    H.factorise(shift, shift);
    totals.squares += sum(squares), totals.decrement += sum(H.solve(gradient));
    for (Index k = 0; k < size; ++k) {
      P change = 0.0;
      for (Index c = k; c < size; ++c) change = madd(whitened_.basis(c)[k], gradient[c], change);
      (P::load(x + k * kStrip) - change).store(x + k * kStrip);
    }
  }

  const Problem& problem_;
  const Whitened& whitened_;
  Index pairs_, terms_;
  Buffer<double> features_, sums_, lines_, cells_;
  std::vector<P> system_;
};

// Moves each row of x to its minimum. `mass` is the typical weight of each of the design's rows.
inline Totals solve(const Problem& problem, const double* mass, int threads) {
  const Index size = problem.size, count = problem.x.rows, strips = (count + kStrip - 1) / kStrip;
  const Whitened whitened(problem.design, mass, problem.penalty, size);
  std::vector<double> ridge;
  for (Index a = 0; a < size; ++a) {
    for (Index b = 0; b <= a; ++b) {
      double& entry = ridge.emplace_back();
      for (Index k = 0; k <= b; ++k)
        entry += whitened.basis(a)[k] * problem.penalty[k] * whitened.basis(b)[k];
    }
  }
  const double work = double(count) * problem.design.rows * (Triangles::room(size) + 2 * size);
  const int parts = count_parts(work, int(std::min<Index>(threads, strips)));
  std::vector<Worker> workers;
  for (int part = 0; part < parts; ++part) workers.emplace_back(problem, whitened);
  for_each_range(strips, parts, [&](int part, Index begin, Index end) {
    for (Index first = begin * kStrip, last = std::min(count, end * kStrip); first < last;
         first += kStrips * kStrip) {
      workers[part].solve(first, std::min(kStrips * kStrip, last - first), ridge.data());
    }
  });
  Totals totals;
  for (const Worker& worker : workers) {
    totals.squares += worker.totals.squares, totals.decrement += worker.totals.decrement;
  }
  return totals;
}

}  // namespace bmfast::regressions
