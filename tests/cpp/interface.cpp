// bmfast.h against the same formulas in plain Eigen. `make headers` builds and runs it.
#include <bmfast/bmfast.h>

#include <iostream>

using T = double;
using Dense = bmfast::RowMatrix<T>;
using Vector = bmfast::Vector<T>;
int failures = 0;

void expect(bool holds, const char* what) {
  if (!holds) std::cerr << "Wrong: " << what << "\n", ++failures;
}

template <class Call>
void expect_refusal(Call call, const char* what) {
  try {
    call();
    expect(false, what);
  } catch (const std::invalid_argument&) {
  }
}

Dense times(const Dense& left, const Dense& right) { return left.lazyProduct(right); }

template <class Objective>
void check(Objective f, const Dense& Y, const Dense& W, const Dense& U, const Dense& V) {
  f.threads = 3;
  const Dense A = Dense::Random(U.rows(), U.cols()), B = Dense::Random(V.rows(), V.cols());
  const Dense R = times(U, V.transpose()) - Y, G = W.cwiseProduct(R);
  const Dense HK = W.cwiseProduct(times(A, V.transpose()) + times(U, B.transpose()));
  const Dense left = times(G, B) + times(HK, V), right = times(G.transpose(), A) + times(HK.transpose(), U);
  const double form = left.cwiseProduct(A).sum() + right.cwiseProduct(B).sum();
  bmfast::Derivatives<T> gradient, product = f.hessian_vector(U, V, A, B);
  for (const double value : {f.value(U, V), f.value(U, V, &gradient)}) {
    expect(std::abs(2 * value / G.cwiseProduct(R).sum() - 1) < 1e-10, "value");
  }
  expect(gradient.left.isApprox(times(G, V)) && gradient.right.isApprox(times(G.transpose(), U)), "gradient");
  expect(product.left.isApprox(left) && product.right.isApprox(right), "hessian_vector");
  expect(std::abs(f.hessian_form(U, V, A, B) / form - 1) < 1e-10, "hessian_form");
  expect_refusal([&] { f.value(V, U); }, "swapped factors are refused");
}

int main() {
  constexpr int n = 301, m = 203, rank = 5;
  const Dense U = Dense::Random(n, rank), V = Dense::Random(m, rank), X = times(U, V.transpose());
  const Dense Y = Dense::Random(n, m), W = Dense::Random(n, m).cwiseAbs();
  expect(bmfast::product(U, Eigen::MatrixXd(V)).isApprox(X), "product");
  check(bmfast::DenseObjective<T>(Y), Y, Dense::Ones(n, m), U, V);
  check(bmfast::DenseObjective<T>(Y, W), Y, W, U, V);

  constexpr int count = n * m / 3;
  Eigen::VectorXi rows(count), cols(count);
  Vector y(count), w(count), residuals(count);
  Dense listed = Dense::Zero(n, m);
  for (int k = 0; k < count; ++k) {
    const int i = rows[k] = 3 * k % n, j = cols[k] = 3 * k / n;  // by columns, so that they must be sorted
    y[k] = Y(i, j), listed(i, j) = w[k] = W(i, j), residuals[k] = X(i, j) - Y(i, j);
  }
  const bmfast::SparseObjective<T> f(n, m, rows, cols, y, w);
  expect(f.residuals(U, V).isApprox(residuals), "residuals");
  check(bmfast::SparseObjective<T>(n, m, rows, cols, y, w), Y, listed, U, V);
  expect_refusal([&] { bmfast::SparseObjective<T>(n - 1, m, rows, cols, y); }, "a cell outside is refused");

  const Dense stack = Dense::Random(7, n * m), z = Dense::Random(1, 7);
  const bmfast::Sensing<T> A(n, m, stack);
  expect(A.forward(U, V).isApprox(times(stack, Eigen::Map<const Dense>(X.data(), n * m, 1))), "forward");
  expect(A.adjoint(z.transpose()).isApprox(Eigen::Map<const Dense>(times(z, stack).data(), n, m)), "adjoint");
  return failures;
}
