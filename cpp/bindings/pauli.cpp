#include "kernels/pauli.h"

#include "bindings/binding.h"

namespace bmfast::binding {
namespace {

template <class T>
Matrix<T> square(Arg table) {
  const Matrix<T> view = matrix<T>(table, "table");
  require(view.rows == view.cols && view.rows > 0 && (view.rows & (view.rows - 1)) == 0, "table",
          "must be square, with a power of two as its side");
  return view;
}

// The kernels use only the low bits of masks and outcomes, so no value of theirs is out of range.
pauli::Bases bases_of(Arg masks, Arg starts, Arg outcomes) {
  const auto pairs = matrix<const std::int32_t>(masks, "masks", kAnySize, 2);
  const pauli::Bases bases{pairs, vector<const std::int64_t>(starts, "starts", pairs.rows + 1),
                           vector<const std::int32_t>(outcomes, "outcomes")};
  require(bases.starts[0] == 0 && bases.starts[pairs.rows] == extent(outcomes, 0) &&
              std::is_sorted(bases.starts, bases.starts + pairs.rows + 1),
          "starts", "must rise from 0 to the number of outcomes");
  return bases;
}

void transform(Arg table, bool adjoint, int threads) {
  const auto view = square<double>(table);
  py::gil_scoped_release release;
  pauli::transform(view, adjoint, threads);
}

void probabilities(Arg masks, Arg starts, Arg outcomes, Arg table, Arg out, int threads) {
  const auto bases = bases_of(masks, starts, outcomes);
  const auto from = square<const double>(table);
  double* to = vector<double>(out, "out", extent(outcomes, 0));
  py::gil_scoped_release release;
  pauli::probabilities(bases, from, to, threads);
}

void spread(Arg masks, Arg starts, Arg outcomes, Arg values, Arg table, int threads) {
  const auto bases = bases_of(masks, starts, outcomes);
  const double* from = vector<const double>(values, "values", extent(outcomes, 0));
  const auto to = square<double>(table);
  py::gil_scoped_release release;
  pauli::spread(bases, from, to, threads);
}

const Submodule pauli_module("pauli", [](py::module_& module) {
  module.def("transform", transform);
  module.def("probabilities", probabilities);
  module.def("spread", spread);
});

}  // namespace
}  // namespace bmfast::binding
