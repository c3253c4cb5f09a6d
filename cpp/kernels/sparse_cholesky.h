// The Cholesky factor P A P' = L L' of a sparse symmetric matrix whose entries are D x D blocks.
#pragma once

#include <Eigen/OrderingMethods>
#include <Eigen/SparseCore>
#include <cmath>
#include <limits>
#include <vector>

#include "simd.h"

namespace bmfast {

// Which blocks of L are not 0, in an order of approximately minimum degree. One pattern serves many matrices.
struct Elimination {
  // A's blocks, row by row, with both triangles and the diagonal.
  std::vector<Index> starts;
  std::vector<std::int32_t> neighbours;
  std::vector<std::int32_t> order, place;  // row k of L is row order[k] of A; place is the inverse
  // L's blocks below the diagonal, in rising order: the columns in each row, and the rows in each column.
  std::vector<Index> row_starts, column_starts;
  std::vector<std::int32_t> columns, rows;
  double products = 0;  // of two blocks, in one factorisation

  Index size() const { return Index(starts.size()) - 1; }

  // False as soon as a factorisation is seen to need more than `most` products.
  bool analyse(double most) {
    choose_order();
    const Index n = size();
    std::vector<std::int32_t> parent(n, -1), seen_in(n, -1), lengths(n);
    row_starts.assign(1, 0);
    for (std::int32_t k = 0; k < n; ++k) {
      // Row k of L is the union of the paths from A's entries up the elimination tree to k.
      for (Index p = starts[order[k]]; p < starts[order[k] + 1]; ++p) {
        for (std::int32_t j = place[neighbours[p]]; j < k && seen_in[j] != k; j = parent[j]) {
          seen_in[j] = k;
          if (parent[j] < 0) parent[j] = k;
          columns.push_back(j);
          products += ++lengths[j];
        }
      }
      if (products > most) return false;
      std::sort(columns.begin() + row_starts.back(), columns.end());
      row_starts.push_back(Index(columns.size()));
    }
    column_starts.assign(n + 1, 0);
    for (Index j = 0; j < n; ++j) column_starts[j + 1] = column_starts[j] + lengths[j];
    rows.resize(columns.size());
    std::vector<Index> next(column_starts);
    for (std::int32_t k = 0; k < n; ++k) {
      for (Index p = row_starts[k]; p < row_starts[k + 1]; ++p) rows[next[columns[p]]++] = k;
    }
    return true;
  }

 private:
  void choose_order() {
    const Index n = size();
    std::vector<Eigen::Triplet<float, std::int32_t>> entries;
    for (std::int32_t i = 0; i < n; ++i) {
      entries.emplace_back(i, i, 1.0f);
      for (Index p = starts[i]; p < starts[i + 1]; ++p) {
        if (neighbours[p] < i) entries.emplace_back(i, neighbours[p], 1.0f);
      }
    }
    Eigen::SparseMatrix<float, Eigen::ColMajor, std::int32_t> lower(n, n);
    lower.setFromTriplets(entries.begin(), entries.end());
    Eigen::PermutationMatrix<Eigen::Dynamic, Eigen::Dynamic, std::int32_t> permutation;
    Eigen::AMDOrdering<std::int32_t>()(lower.selfadjointView<Eigen::Lower>(), permutation);
    order.assign(permutation.indices().data(), permutation.indices().data() + n);
    place.resize(n);
    for (std::int32_t k = 0; k < n; ++k) place[order[k]] = k;
  }
};

template <int D>
class SparseCholesky {
 public:
  explicit SparseCholesky(const Elimination& pattern)
      : e_(pattern), diagonal_(pattern.size()), below_(pattern.rows.size()) {}

  // Factorise A + shift I, a row at a time. False if it is not positive definite.
  bool factorise(const double* values, double shift) {
    std::vector<Block> row(e_.size(), Block::Zero());
    std::vector<Index> next(e_.column_starts);
    for (Index k = 0; k < e_.size(); ++k) {
      for (Index p = e_.starts[e_.order[k]]; p < e_.starts[e_.order[k] + 1]; ++p) {
        const Index j = e_.place[e_.neighbours[p]];
        if (j <= k) row[j] += Eigen::Map<const Block>(values + p * D * D);
      }
      Block pivot = row[k] + shift * Block::Identity();
      row[k].setZero();
      for (Index p = e_.row_starts[k]; p < e_.row_starts[k + 1]; ++p) {
        const Index j = e_.columns[p];
        Block entry = row[j];
        row[j].setZero();
        for (int a = 0; a < D; ++a) forward(diagonal_[j], entry.data() + a * D);
        for (Index q = e_.column_starts[j]; q < next[j]; ++q) {
          row[e_.rows[q]].noalias() -= entry * below_[q].transpose();
        }
        pivot.noalias() -= entry * entry.transpose();
        below_[next[j]++] = entry;
      }
      if (!root(pivot, diagonal_[k])) return false;
    }
    return true;
  }

  // X = (L L')^-1 X, in A's order. Columns go D at a time.
  void solve(Matrix<double> X) const {
    std::vector<Block> x(e_.size());  // transposed, so that each row belongs to one column of X
    for (Index first = 0; first < X.cols; first += D) {
      const int used = int(std::min<Index>(D, X.cols - first));
      for (Index k = 0; k < e_.size(); ++k) {
        for (int c = 0; c < D; ++c) {
          for (int a = 0; a < D; ++a)
            x[k](c, a) = c < used ? X.row(Index(e_.order[k]) * D + a)[first + c] : 0;
        }
      }
      for (Index j = 0; j < e_.size(); ++j) {
        Block own = x[j];
        for (int c = 0; c < D; ++c) forward(diagonal_[j], own.data() + c * D);
        for (Index q = e_.column_starts[j]; q < e_.column_starts[j + 1]; ++q) {
          x[e_.rows[q]].noalias() -= own * below_[q].transpose();
        }
        x[j] = own;
      }
      for (Index j = e_.size() - 1; j >= 0; --j) {
        Block own = x[j];
        for (Index q = e_.column_starts[j]; q < e_.column_starts[j + 1]; ++q) {
          own.noalias() -= x[e_.rows[q]] * below_[q];
        }
        for (int c = 0; c < used; ++c) {
          backward(diagonal_[j], own.data() + c * D);
          for (int a = 0; a < D; ++a) X.row(Index(e_.order[j]) * D + a)[first + c] = own(c, a);
        }
        x[j] = own;
      }
    }
  }

  // Numbers r with -diag(r) <= L L' - (A + shift I) <= diag(r), in A's order.
  //
  // Entry (i, j) of that difference is at most (t + 2) u (|L| |L'|)_ij to first order, for the unit roundoff
  // u and t terms in its inner product (Higham, Accuracy and Stability of Numerical Algorithms, Theorem 10.3,
  // with one more rounding for the shift). t is at most the geometric mean of the lengths of rows i and j of
  // L. Each r is a row's sum of these bounds, so Gershgorin's theorem gives the claim.
  void rounding(double* r) const {
    using Vector = Eigen::Matrix<double, D, 1>;
    const Index n = e_.size();
    std::vector<double> roots(n);
    for (Index k = 0; k < n; ++k)
      roots[k] = std::sqrt(D * (e_.row_starts[k + 1] - e_.row_starts[k] + 1) + 2.0);
    std::vector<Vector> sums(n, Vector::Zero());
    for (Index j = 0; j < n; ++j) {
      Vector column = roots[j] * diagonal_[j].cwiseAbs().colwise().sum().transpose();
      for (Index q = e_.column_starts[j]; q < e_.column_starts[j + 1]; ++q) {
        column += roots[e_.rows[q]] * below_[q].cwiseAbs().colwise().sum().transpose();
      }
      for (Index q = e_.column_starts[j]; q < e_.column_starts[j + 1]; ++q) {
        sums[e_.rows[q]] += below_[q].cwiseAbs() * column;
      }
      sums[j] += diagonal_[j].cwiseAbs() * column;
      for (int a = 0; a < D; ++a) r[Index(e_.order[j]) * D + a] = kRoundoff * roots[j] * sums[j](a);
    }
  }

 private:
  using Block = Eigen::Matrix<double, D, D, Eigen::RowMajor | Eigen::DontAlign>;
  // The 1% covers the terms of higher order, and the rounding of the bound itself.
  static constexpr double kRoundoff = 1.01 * std::numeric_limits<double>::epsilon() / 2;

  // x = T^-1 x and x = T'^-1 x, for a lower triangle T.
  static void forward(const Block& T, double* x) {
    for (int a = 0; a < D; ++a) {
      for (int b = 0; b < a; ++b) x[a] -= T(a, b) * x[b];
      x[a] /= T(a, a);
    }
  }
  static void backward(const Block& T, double* x) {
    for (int a = D - 1; a >= 0; --a) {
      for (int b = a + 1; b < D; ++b) x[a] -= T(b, a) * x[b];
      x[a] /= T(a, a);
    }
  }

  // The lower triangle T with T T' = A, if there is one.
  static bool root(const Block& A, Block& T) {
    T.setZero();
    for (int a = 0; a < D; ++a) {
      for (int b = 0; b <= a; ++b) {
        double rest = A(a, b);
        for (int c = 0; c < b; ++c) rest -= T(a, c) * T(b, c);
        if (b == a && !(rest > 0 && std::isfinite(rest))) return false;
        T(a, b) = b == a ? std::sqrt(rest) : rest / T(b, b);
      }
    }
    return true;
  }

  const Elimination& e_;
  std::vector<Block> diagonal_, below_;
};

}  // namespace bmfast
