#include "kernels/cholesky.h"

#include "bindings/binding.h"

namespace bmfast::binding {
namespace {

double steps(Arg packed, Arg shared, Arg targets, double damping, Arg x, int threads) {
  const Matrix<double> solutions = matrix<double>(x, "x");
  const Index size = solutions.rows, count = solutions.cols, entries = size * (size + 1) / 2;
  const auto triangles = matrix<const double>(packed, "packed", entries, count);
  const double* added = vector<const double>(shared, "shared", entries);
  const auto sides = matrix<const double>(targets, "targets", size, count);
  require(size > 0, "x", "has no rows");
  py::gil_scoped_release release;
  return newton_steps(triangles, added, sides, damping, solutions, threads);
}

const Submodule cholesky_module("cholesky", [](py::module_& module) { module.def("newton_steps", steps); });

}  // namespace
}  // namespace bmfast::binding
