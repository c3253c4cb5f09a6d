// The gaps of a series under a vector autoregression, whose precision matrix over them is banded.
#pragma once

#include <cmath>
#include <vector>

#include "simd.h"

namespace bmfast {

// Row t adds weights[t] z' G z to minus twice the log density. z is the rows from t - depths[t] to t, end to
// end, and G is the leading block of the square matrix in row depths[t] of `grams`. No row looks further
// back than the row before it does.
struct Autoregression {
  const int* depths;
  const double* weights;
  Matrix<const double> grams;
};

// The precision of the gaps, taken row by row, as L D L'. Column j is stored from its diagonal down to the
// last gap that shares a term with gap j. That envelope holds all of L, so the cost is linear in the rows.
class SeriesGaps {
 public:
  SeriesGaps(Matrix<const double> table, const Autoregression& model)
      : table_(table), model_(model), window_(model.grams.rows * table.cols), firsts_(table.rows + 1) {
    for (Index t = 0; t < table.rows; ++t) {
      for (Index k = t * table.cols; k < (t + 1) * table.cols; ++k) {
        if (std::isnan(table.data[k])) cells_.push_back(k);
      }
      firsts_[t + 1] = static_cast<Index>(cells_.size());
    }
    starts_.assign(count() + 1, 0);
    for (Index t = 0; t < table.rows; ++t) {
      for (Index j = first(t); j < end(t); ++j) starts_[j + 1] = end(t) - j;
    }
    for (Index j = 0; j < count(); ++j) starts_[j + 1] += starts_[j];
    entries_.assign(starts_.back(), 0.0);
    solution_.assign(count(), 0.0);
    assemble();
    factorise();
  }

  // `filled` comes with noise in the gaps, and leaves as the filled table. Zeros give the conditional mean,
  // and standard normal noise gives a draw.
  void fill(Matrix<double> filled) {
    for (Index j = count() - 1; j >= 0; --j) {
      const double pivot = column(j)[0],
                   own = solution_[j] / pivot + filled.data[cells_[j]] / std::sqrt(pivot);
      solution_[j] = own - below(j).dot(Vector(solution_.data() + j + 1, length(j) - 1));
    }
    std::copy_n(table_.data, table_.rows * table_.cols, filled.data);
    for (Index j = 0; j < count(); ++j) filled.data[cells_[j]] = solution_[j];
  }

  // Replaces the factor by the same entries of the covariance (Takahashi, Fagan and Chin, 1973).
  void invert(Matrix<double> variances) {
    std::fill_n(variances.data, variances.rows * variances.cols, 0.0);
    std::vector<double> scratch(window_);
    for (Index j = count() - 1; j >= 0; --j) {
      Vector l = below(j), product(scratch.data(), l.size());
      product.setZero();
      for (Index a = 0; a < l.size(); ++a) {
        const Index rest = l.size() - a - 1;
        const Vector z(column(j + 1 + a) + 1, rest);
        product[a] += z.data()[-1] * l[a] + z.dot(l.tail(rest));
        product.tail(rest) += l[a] * z;
      }
      variances.data[cells_[j]] = column(j)[0] = 1 / column(j)[0] + product.dot(l);
      l = -product;
    }
  }

  // After `invert`, adds counts[t] times the covariance of z to the upper triangle of `squares`.
  void add_covariances(const double* counts, Matrix<double> squares) {
    for (Index t = 0; t < table_.rows; ++t) {
      for (Index j = first(t); j < end(t); ++j) {
        double* to = squares.row(cells_[j] - origin(t));
        for (Index i = j; i < end(t); ++i) to[cells_[i] - origin(t)] += counts[t] * column(j)[i - j];
      }
    }
  }

 private:
  using Vector = Eigen::Map<Eigen::VectorXd>;
  static constexpr double kLeastPivot =
      1e-14;  // as a share of the diagonal entry, below which it is rounding

  Index count() const { return static_cast<Index>(cells_.size()); }
  Index first(Index t) const { return firsts_[t - model_.depths[t]]; }
  Index end(Index t) const { return firsts_[t + 1]; }
  Index origin(Index t) const { return (t - model_.depths[t]) * table_.cols; }
  Index length(Index j) const { return starts_[j + 1] - starts_[j]; }
  double* column(Index j) { return entries_.data() + starts_[j]; }
  Vector below(Index j) { return {column(j) + 1, length(j) - 1}; }

  void assemble() {
    std::vector<double> scratch(window_);
    for (Index t = 0; t < table_.rows; ++t) {
      Vector known(scratch.data(), (model_.depths[t] + 1) * table_.cols);
      std::transform(table_.data + origin(t), table_.row(t + 1), known.data(),
                     [](double x) { return std::isnan(x) ? 0.0 : x; });
      for (Index j = first(t); j < end(t); ++j) {
        const double* gram = model_.grams.row(model_.depths[t]) + (cells_[j] - origin(t)) * window_;
        solution_[j] -= model_.weights[t] * known.dot(Eigen::Map<const Eigen::VectorXd>(gram, known.size()));
        for (Index i = j; i < end(t); ++i)
          column(j)[i - j] += model_.weights[t] * gram[cells_[i] - origin(t)];
      }
    }
  }

  // It also applies the inverse of L to the right-hand side.
  void factorise() {
    std::vector<double> floors(count());
    for (Index j = 0; j < count(); ++j) floors[j] = kLeastPivot * column(j)[0];
    for (Index j = 0; j < count(); ++j) {
      const double inverse = 1 / (column(j)[0] = std::max(column(j)[0], floors[j]));
      Vector l = below(j);
      for (Index a = 0; a < l.size(); ++a) {
        Vector(column(j + 1 + a), l.size() - a) -= (inverse * l[a]) * l.tail(l.size() - a);
      }
      l *= inverse;
      Vector(solution_.data() + j + 1, l.size()) -= solution_[j] * l;
    }
  }

  Matrix<const double> table_;
  Autoregression model_;
  Index window_;
  std::vector<Index> cells_;   // each gap's place in the table
  std::vector<Index> firsts_;  // each row's first gap
  std::vector<Index> starts_;  // each column's place among the entries
  std::vector<double> entries_, solution_;
};

}  // namespace bmfast
