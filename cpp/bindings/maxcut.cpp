#include "bindings/binding.h"
#include "kernels/graph.h"
#include "kernels/hermitian.h"

namespace bmfast::binding {
namespace {

template <class T>
std::vector<T> copied(Arg object, const char* name) {
  const T* data = vector<const T>(object, name);
  return {data, data + extent(object, 0)};
}

// The graph owns its arrays, so what is checked here stays true.
Graph make_graph(Arg starts, Arg neighbours, Arg weights) {
  Graph C{copied<Index>(starts, "starts"),
          copied<std::int32_t>(neighbours, "neighbours"),
          copied<double>(weights, "weights"),
          {},
          {}};
  require(C.weights.size() == C.neighbours.size(), "weights", "has the wrong length");
  require(!C.starts.empty() && C.starts[0] == 0 && C.starts.back() == Index(C.weights.size()) &&
              std::is_sorted(C.starts.begin(), C.starts.end()),
          "starts", "must rise from 0 to the number of entries");
  for (const Index j : C.neighbours) require(0 <= j && j < C.size(), "neighbours", "is out of range");
  C.colour();
  return C;
}

template <class T>
double sweep_vertices(const Graph& C, Arg factor, double overshoot, int threads) {
  const Matrix<T> W = matrix<T>(factor, "W", C.size());
  require(W.cols % kLanes<T> == 0, "W", "must be padded to the vector width");
  py::gil_scoped_release release;
  return update_rows(C, W, T(overshoot), std::max(threads, 1));
}

void hermitian_multiply(Arg triangle, Arg block, Arg out, int threads) {
  const auto X = matrix<const double>(block, "X");
  require(X.cols % 2 == 0, "X", "must hold pairs of numbers");
  const Index size = rounded_up(X.rows, hermitian::kRows);
  const auto L = matrix<const double>(triangle, "L", size, 2 * size);
  const auto to = matrix<double>(out, "out", X.rows, X.cols);
  py::gil_scoped_release release;
  hermitian::multiply(L, X, to, threads);
}

const Submodule maxcut_module("maxcut", [](py::module_& module) {
  module.attr("hermitian_rows") = hermitian::kRows;
  module.def("hermitian_multiply", hermitian_multiply);
  py::class_<Graph>(module, "Graph", py::module_local())
      .def(py::init(&make_graph))
      .def("multiply",
           [](const Graph& C, Arg shift, Arg block, Arg out, int threads) {
             const double* diagonal = vector<const double>(shift, "shift", C.size());
             const auto X = matrix<const double>(block, "X", C.size());
             const auto to = matrix<double>(out, "out", C.size(), X.cols);
             py::gil_scoped_release release;
             multiply(C, diagonal, X, to, threads);
           })
      .def("update_rows",
           [](const Graph& C, Arg W, double overshoot, int threads) {
             return (py::array_t<float>::check_(W) ? sweep_vertices<float>
                                                   : sweep_vertices<double>)(C, W, overshoot, threads);
           })
      .def("flip_signs", [](const Graph& C, Arg signs, Arg allowances) {
        double* x = vector<double>(signs, "x", C.size());
        const double* each = vector<const double>(allowances, "allowances");
        const Index passes = extent(allowances, 0);
        py::gil_scoped_release release;
        flip_signs(C, x, each, passes);
      });
});

}  // namespace
}  // namespace bmfast::binding
