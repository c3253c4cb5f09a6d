// Recovers X = U U' of rank 2 twice, with bmfast's kernels: from half of its cells, and from Gaussian
// measurements.
#include <bmfast/bmfast.h>

#include <iostream>
#include <random>

using Matrix = bmfast::RowMatrix<>;
constexpr int kSide = 30, kRank = 2, kCount = kSide * kSide / 2, kSteps = 500;
std::mt19937 generator(0);

Matrix gaussian(int rows, int cols) {
  return Matrix::NullaryExpr(rows, cols, [] { return std::normal_distribution<>()(generator); });
}

// Gradient descent, with each step's length from the Hessian.
Matrix from_cells(const Matrix& X, Matrix U) {
  Eigen::VectorXi rows(kCount), cols(kCount);
  bmfast::Vector<> observed(kCount);
  for (int k = 0; k < kCount; ++k) {
    rows[k] = generator() % kSide, cols[k] = generator() % kSide;
    observed[k] = X(rows[k], cols[k]);
  }
  const bmfast::SparseObjective<> f(kSide, kSide, rows, cols, observed);
  bmfast::Derivatives<> gradient;
  for (int step = 0; step < kSteps && f.value(U, U, &gradient) > 1e-20; ++step) {
    const Matrix D = gradient.left + gradient.right;
    U -= D.squaredNorm() / std::max(f.hessian_form(U, U, D, D), kSide * D.squaredNorm()) * D;
  }
  std::cout << "The largest residual is " << f.residuals(U, U).cwiseAbs().maxCoeff() << "\n";
  return U;
}

Matrix from_measurements(const Matrix& truth, Matrix U) {
  const bmfast::Sensing<> A(kSide, kSide, gaussian(kCount, kSide * kSide) / std::sqrt(kCount));
  const bmfast::Vector<> y = A.forward(truth, truth);
  for (int step = 0; step < kSteps; ++step) {
    const Matrix G = A.adjoint(A.forward(U, U) - y);
    U -= 0.1 / kSide * (G + G.transpose()) * U;
  }
  return U;
}

int main() {
  const Matrix truth = gaussian(kSide, kRank), X = bmfast::product(truth, truth),
               start = 0.1 * gaussian(kSide, kRank);
  bool recovered = true;
  for (const Matrix& U : {from_cells(X, start), from_measurements(truth, start)}) {
    const double error = (bmfast::product(U, U) - X).norm() / X.norm();
    std::cout << "The relative error is " << error << "\n";
    recovered = recovered && error < 1e-6;
  }
  return recovered ? 0 : 1;
}
