// bmfast's kernels on Eigen's matrices. This is the supported C++ interface: the other headers may change.
//
// T is double or float. A matrix X is passed as its factors, X = U V', and for X = U U' as U twice. Wrong
// shapes throw std::invalid_argument. `threads` takes effect in a program that is compiled with OpenMP.
#pragma once

#include <stdexcept>
#include <string>

#include "dense_layout.h"
#include "products.h"
#include "residual.h"
#include "sensing.h"

namespace bmfast {

// Arguments of these types are read in place. Eigen copies any other expression into one.
template <class T = double>
using RowMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
template <class T = double>
using Vector = Eigen::Matrix<T, Eigen::Dynamic, 1>;

namespace detail {

inline void require(bool condition, const char* complaint) {
  if (!condition) throw std::invalid_argument(std::string("bmfast: ") + complaint);
}

template <class T>
Matrix<const T> in(const RowMatrix<T>& matrix) {
  return {matrix.data(), matrix.rows(), matrix.cols()};
}

template <class T>
Matrix<T> out(RowMatrix<T>& matrix) {
  return {matrix.data(), matrix.rows(), matrix.cols()};
}

template <class T>
void require_factors(Index rows, Index cols, const RowMatrix<T>& U, const RowMatrix<T>& V) {
  require(U.rows() == rows && V.rows() == cols, "the factors must have a row for each row and column of X");
  require(U.cols() == V.cols() && U.cols() > 0,
          "the factors must have the same number of columns, at least 1");
}

}  // namespace detail

// U V'
template <class Left, class Right, class T = typename Left::Scalar>
RowMatrix<T> product(const Eigen::MatrixBase<Left>& U, const Eigen::MatrixBase<Right>& V, int threads = 1) {
  const RowMatrix<T>&left = U.derived(), &right = V.derived();
  detail::require_factors(U.rows(), V.rows(), left, right);
  RowMatrix<T> X(U.rows(), V.rows());
  if (X.size())
    products(DenseLayout(X.rows(), X.cols()), detail::in(left), detail::in(right), X.data(), threads);
  return X;
}

// Derivatives in U and in V. For X = U U', the derivative in U is their sum.
template <class T = double>
struct Derivatives {
  RowMatrix<T> left, right;
};

// f(X) = the sum of weights * loss(X, observed) over some cells. The default loss is (x - y)^2 / 2, and
// losses.h has the others. Use DenseObjective or SparseObjective. Each keeps its own copy of the data.
template <class T, class Layout>
class Objective {
 public:
  using Factor = const RowMatrix<T>&;
  LossSpec loss;
  int threads = 1;

  // X - observed: row by row, or in the order in which the cells were given.
  Vector<T> residuals(Factor U, Factor V) const {
    detail::require_factors(layout_.rows(), layout_.cols(), U, V);
    Vector<T> sorted(layout_.cells());
    products(layout_, detail::in(U), detail::in(V), sorted.data(), threads);
    sorted -= observed_;
    if (order_.empty()) return sorted;
    Vector<T> as_given(sorted.size());
    for (Index k = 0; k < sorted.size(); ++k) as_given[order_[k]] = sorted[k];
    return as_given;
  }

  // f(U V'). The same pass gives the gradient, if that is asked for.
  double value(Factor U, Factor V, Derivatives<T>* gradient = nullptr) const {
    detail::require_factors(layout_.rows(), layout_.cols(), U, V);
    Derivatives<T> found = gradient ? shaped_like(U, V) : Derivatives<T>{};
    const double total =
        value_gradient<T>(layout_, data(), detail::in(U), detail::in(V), detail::out(found.left),
                          detail::out(found.right), nullptr, threads);
    if (gradient) *gradient = std::move(found);
    return total;
  }

  // The Hessian of f(U V') in the factors, times the direction (A, B).
  Derivatives<T> hessian_vector(Factor U, Factor V, Factor A, Factor B) const {
    require_direction(U, V, A, B);
    Derivatives<T> found = shaped_like(U, V);
    bmfast::hessian_vector(layout_, data(), detail::in(U), detail::in(V), detail::in(A), detail::in(B),
                           detail::out(found.left), detail::out(found.right), threads);
    return found;
  }

  // The second derivative of f((U + t A) (V + t B)') at t = 0.
  double hessian_form(Factor U, Factor V, Factor A, Factor B) const {
    require_direction(U, V, A, B);
    return bmfast::hessian_form(layout_, data(), detail::in(U), detail::in(V), detail::in(A), detail::in(B),
                                threads);
  }

 protected:
  // `make_layout` may fill the order of the cells, if that is not the order given.
  template <class MakeLayout>
  Objective(MakeLayout make_layout, const Vector<T>& observed, const Vector<T>& weights)
      : layout_(make_layout(order_)) {
    detail::require(observed.size() == layout_.cells() && observed.allFinite(),
                    "each cell needs a finite observation");
    detail::require(weights.size() == 0 || weights.size() == observed.size(),
                    "each cell needs a weight, or none may have one");
    detail::require(weights.allFinite() && (weights.array() >= 0).all(),
                    "weights must be finite and at least 0");
    observed_ = arranged(observed), weights_ = arranged(weights);
  }

 private:
  Data<T> data() const { return {loss, observed_.data(), weights_.size() ? weights_.data() : nullptr}; }

  Vector<T> arranged(const Vector<T>& values) const {
    return order_.empty() || !values.size() ? values : Vector<T>(values(order_));
  }

  void require_direction(Factor U, Factor V, Factor A, Factor B) const {
    detail::require_factors(layout_.rows(), layout_.cols(), U, V);
    detail::require_factors(layout_.rows(), layout_.cols(), A, B);
    detail::require(A.cols() == U.cols(), "the direction must have the factors' shapes");
  }

  static Derivatives<T> shaped_like(Factor U, Factor V) {
    return {RowMatrix<T>(U.rows(), U.cols()), RowMatrix<T>(V.rows(), V.cols())};
  }

  std::vector<Index> order_;  // for each of the layout's cells, its place among those given
  Layout layout_;
  Vector<T> observed_, weights_;
};

// Every cell of a matrix is observed.
template <class T = double>
class DenseObjective : public Objective<T, DenseLayout> {
 public:
  explicit DenseObjective(const RowMatrix<T>& observed, const RowMatrix<T>& weights = {})
      : Objective<T, DenseLayout>(
            [&](std::vector<Index>&) {
              detail::require(observed.size() > 0, "the matrix is empty");
              detail::require(!weights.size() || weights.rows() == observed.rows(),
                              "the weights must have the matrix's shape");
              return DenseLayout(observed.rows(), observed.cols());
            },
            observed.template reshaped<Eigen::RowMajor>(), weights.template reshaped<Eigen::RowMajor>()) {}
};

// Observation k is of X(row_of[k], col_of[k]). The passes are fastest if the rows are the longer side.
template <class T = double>
class SparseObjective : public Objective<T, SparseLayout> {
 public:
  SparseObjective(int rows, int cols, const Eigen::VectorXi& row_of, const Eigen::VectorXi& col_of,
                  const Vector<T>& observed, const Vector<T>& weights = {})
      : Objective<T, SparseLayout>(
            [&](std::vector<Index>& order) {
              detail::require(rows > 0 && cols > 0, "the matrix is empty");
              detail::require(row_of.size() == col_of.size(), "each cell needs a row and a column");
              const auto within = [](const Eigen::VectorXi& places, int size) {
                return (0 <= places.array() && places.array() < size).all();
              };
              detail::require(within(row_of, rows) && within(col_of, cols), "a cell is outside the matrix");
              order.resize(row_of.size());
              return SparseLayout(rows, cols, row_of.size(), row_of.data(), col_of.data(), order.data());
            },
            observed, weights) {}
};

// Measurement k is the inner product of X with row k of `matrices`, which holds a matrix row by row. Pass
// them with std::move to avoid a copy.
template <class T = double>
class Sensing {
 public:
  int threads = 1;

  Sensing(int rows, int cols, RowMatrix<T> matrices)
      : rows_(rows), cols_(cols), matrices_(std::move(matrices)) {
    detail::require(rows > 0 && cols > 0 && matrices_.cols() == rows_ * cols_,
                    "each measurement needs a number for each cell");
  }

  // The measurements of U V'.
  Vector<T> forward(const RowMatrix<T>& U, const RowMatrix<T>& V) const {
    detail::require_factors(rows_, cols_, U, V);
    Vector<T> y(matrices_.rows());
    const sensing::Middle<T> middle{{}, nullptr, nullptr, {y.data(), 1, y.size()}};
    sensing::dense<T>(detail::in(matrices_), product(U, V, threads).data(), middle, nullptr, threads);
    return y;
  }

  // The sum of z[k] times the k-th matrix.
  RowMatrix<T> adjoint(const Vector<T>& z) const {
    detail::require(z.size() == matrices_.rows(), "z needs a number for each measurement");
    RowMatrix<T> G(rows_, cols_);
    sensing::dense<T>(detail::in(matrices_), nullptr, {{}, nullptr, z.data(), {}}, G.data(), threads);
    return G;
  }

 private:
  Index rows_, cols_;
  RowMatrix<T> matrices_;
};

}  // namespace bmfast
