// Ridge regressions of rows on one design, where a penalty may link each row to the one before it.
//
// The normal equations are block tridiagonal. Eliminating row after row leaves the Schur complements
// S[t] = H[t] - links[t]^2 C inv(S[t - 1]) C, so time is linear in the rows and cubic in the design's width.
#pragma once

#include <cmath>
#include <vector>

#include "parallel.h"

namespace bmfast {

// H[t] is diag(ridges[t]) plus the sum, over row t's cells, of the weight times the square of a design row.
// The block between rows t - 1 and t is -links[t] C, with C = diag(linked). Without `links` there is none.
struct Chain {
  const Index* starts;
  const int* columns;
  const double* weights;
  Matrix<const double> design, ridges;
  const double *links, *linked;
};

class ChainSolver {
 public:
  explicit ChainSolver(const Chain& chain)
      : chain_(chain),
        width_(chain.design.cols),
        n_(rounded_up(width_, std::max(kTile, kLanes<double>))),
        design_(chain.design.rows * n_),
        linked_(n_),
        scales_(n_),
        sum_(n_),
        left_(kBatch * n_),
        right_(kBatch * n_),
        block_(n_ * n_) {
    copy_rows(chain.design.data, width_, design_.data(), n_, chain.design.rows, width_);
    if (chain.links) std::copy_n(chain.linked, width_, linked_.data());
  }

  // Without links, replaces some rows' right-hand sides by their solutions.
  void solve_apart(Matrix<double> x, Index begin, Index end) {
    for (Index t = begin; t < end; ++t) {
      invert(t, nullptr, block_.data());
      std::copy_n(x.row(t), width_, sum_.data());
      std::fill_n(x.row(t), width_, 0.0);
      add_product(block_.data(), x.row(t));
    }
  }

  // With links, replaces the right-hand sides by the solution. The way back needs every inverse again. Only
  // one stretch of them is held at a time, and those of the earlier stretches are computed twice.
  void solve(Matrix<double> x, Index stretch) {
    const Index size = n_ * n_, rows = x.rows;
    stretch = std::min(stretch, rows);
    const Index stretches = (rows + stretch - 1) / stretch;
    Buffer<double> held(stretch * size, stretch * size), entering(stretches * size);
    const auto inverse = [&](Index t) { return held.data() + t % stretch * size; };
    const auto before = [&](Index t) -> const double* {
      if (t == 0) return nullptr;
      return t % stretch ? inverse(t - 1) : entering.data() + t / stretch * size;
    };
    for (Index t = 0; t < rows; ++t) {
      if (t && t % stretch == 0) std::copy_n(inverse(t - 1), size, entering.data() + t / stretch * size);
      invert(t, before(t), inverse(t));
      std::copy_n(x.row(t), width_, sum_.data());
      if (t) add_neighbour(chain_.links[t], x.row(t - 1));
      std::fill_n(x.row(t), width_, 0.0);
      add_product(inverse(t), x.row(t));
    }
    for (Index t = rows - 2; t >= 0; --t) {
      if ((t + 1) % stretch == 0) {
        for (Index s = t + 1 - stretch; s <= t; ++s) invert(s, before(s), inverse(s));
      }
      std::fill_n(sum_.data(), width_, 0.0);
      add_neighbour(chain_.links[t + 1], x.row(t + 1));
      add_product(inverse(t), x.row(t));
    }
  }

 private:
  using Lanes = Pack<double>;
  static constexpr Index kTile = 4, kBatch = 32;
  static constexpr double kLeastPivot = 1e-14;  // beside a diagonal of ones

  void add_neighbour(double link, const double* row) {
    for (Index i = 0; i < width_; ++i) sum_[i] += link * linked_[i] * row[i];
  }

  // out += inverse * sum
  void add_product(const double* inverse, double* out) const {
    for (Index i = 0; i < width_; ++i) {
      Lanes total(0.0);
      for (Index j = 0; j < n_; j += kLanes<double>) {
        total = madd(Lanes::load(inverse + i * n_ + j), Lanes::load(&sum_[j]), total);
      }
      out[i] += sum(total);
    }
  }

  // out = inv(S[t]), padded with an identity. `out` may be `before`, or the block itself.
  void invert(Index t, const double* before, double* out) {
    assemble(t, before);
    for (Index i = 0; i < n_; ++i) scales_[i] = 1 / std::sqrt(block_[i * n_ + i]);
    for (Index i = 0; i < n_; ++i) scale_row(i, scales_[i], scales_.data(), block_.data(), block_.data());
    for (Index first = 0; first < width_; first += kTile) sweep(first);
    for (Index i = 0; i < n_; ++i) {
      block_[i * n_ + i] = i < width_ ? block_[i * n_ + i] - 2 : -1;
      scale_row(i, -scales_[i], scales_.data(), block_.data(), out);
      for (Index j = 0; j < i; ++j) out[j * n_ + i] = out[i * n_ + j];
    }
  }

  // Row i of `to`, up to its diagonal, becomes that of `from` times a factor and the columns' own.
  void scale_row(Index i, double factor, const double* columns, const double* from, double* to) const {
    for (Index j = 0; j <= i; j += kLanes<double>) {
      (Lanes(factor) * Lanes::load(columns + j) * Lanes::load(from + i * n_ + j)).store(to + i * n_ + j);
    }
  }

  // The lower triangle of S[t].
  void assemble(Index t, const double* before) {
    std::fill_n(block_.data(), n_ * n_, 0.0);
    for (Index i = 0; before && i < width_; ++i) {
      scale_row(i, -chain_.links[t] * chain_.links[t] * linked_[i], linked_.data(), before, block_.data());
    }
    for (Index i = 0; i < n_; ++i) block_[i * n_ + i] += i < width_ ? chain_.ridges.row(t)[i] : 1;
    for (Index first = chain_.starts[t]; first < chain_.starts[t + 1]; first += kBatch) {
      const Index count = std::min(kBatch, chain_.starts[t + 1] - first);
      for (Index k = 0; k < count; ++k) {
        const double* row = design_.data() + chain_.columns[first + k] * n_;
        const Lanes weight(chain_.weights[first + k]);
        for (Index j = 0; j < n_; j += kLanes<double>) {
          Lanes::load(row + j).store(&right_[k * n_ + j]);
          (weight * Lanes::load(row + j)).store(&left_[k * n_ + j]);
        }
      }
      add_outer_products(count);
    }
  }

  // Gauss-Jordan steps on a few pivots. With u the pivot's column less 1 at the pivot d, a step subtracts
  // u u' / d, and leaves the pivot's own cell 2 too large. All the steps together give minus the inverse.
  void sweep(Index first) {
    const Index count = std::min(kTile, width_ - first);
    for (Index k = 0; k < count; ++k) {
      const Index p = first + k;
      double* u = &right_[k * n_];
      std::copy_n(&block_[p * n_], p, u);
      for (Index i = p; i < n_; ++i) u[i] = block_[i * n_ + p];
      for (Index earlier = 0; earlier < k; ++earlier) {
        const Lanes factor(left_[earlier * n_ + p]);
        for (Index j = 0; j < n_; j += kLanes<double>) {
          madd(factor, Lanes::load(&right_[earlier * n_ + j]), Lanes::load(u + j)).store(u + j);
        }
      }
      const double pivot = std::max(u[p], kLeastPivot);
      u[p] = pivot - 1;
      for (Index j = 0; j < n_; j += kLanes<double>) {
        (Lanes(-1 / pivot) * Lanes::load(u + j)).store(&left_[k * n_ + j]);
      }
    }
    add_outer_products(count);
  }

  // Adds left' right, of their first `count` rows, to the tiles that cover the block's lower triangle.
  void add_outer_products(Index count) {
    for (Index i = 0; i < n_; i += kTile) {
      Index j = 0;
      for (; j + kLanes<double> < i + kTile; j += 2 * kLanes<double>) add_to_tile<2>(i, j, count);
      if (j < i + kTile) add_to_tile<1>(i, j, count);
    }
  }

  template <int Packs>
  void add_to_tile(Index i, Index j, Index count) {
    const Index n = n_;
    double* corner = &block_[i * n + j];
    const double *left = &left_[i], *right = &right_[j];
    Lanes tile[kTile][Packs];
    for (Index a = 0; a < kTile; ++a) {
      for (int b = 0; b < Packs; ++b) tile[a][b] = Lanes::load(corner + a * n + b * kLanes<double>);
    }
    for (Index k = 0; k < count; ++k, left += n, right += n) {
      for (Index a = 0; a < kTile; ++a) {
        for (int b = 0; b < Packs; ++b) {
          tile[a][b] = madd(Lanes(left[a]), Lanes::load(right + b * kLanes<double>), tile[a][b]);
        }
      }
    }
    for (Index a = 0; a < kTile; ++a) {
      for (int b = 0; b < Packs; ++b) tile[a][b].store(corner + a * n + b * kLanes<double>);
    }
  }

  Chain chain_;
  Index width_, n_;
  Buffer<double> design_, linked_, scales_, sum_, left_, right_, block_;
};

// Linked rows wait for each other, so only those without links are shared among threads.
inline void solve_chain(const Chain& chain, Matrix<double> x, Index stretch, int threads) {
  if (chain.links) return ChainSolver(chain).solve(x, stretch);
  const int parts =
      count_parts(double(chain.starts[x.rows] + x.rows * x.cols) * x.cols * x.cols / 2, threads);
  std::vector<ChainSolver> solvers;
  for (int part = 0; part < parts; ++part) solvers.emplace_back(chain);
  for_each_range(x.rows, parts,
                 [&](int part, Index begin, Index end) { solvers[part].solve_apart(x, begin, end); });
}

}  // namespace bmfast
