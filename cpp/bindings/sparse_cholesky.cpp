#include "kernels/sparse_cholesky.h"

#include <variant>

#include "bindings/binding.h"

namespace bmfast::binding {
namespace {

// The pattern owns its arrays, so what is checked here stays true.
std::shared_ptr<Elimination> analyse(Arg starts, Arg neighbours, double most) {
  const Index* first = vector<const Index>(starts, "starts");
  const std::int32_t* each = vector<const std::int32_t>(neighbours, "neighbours");
  const Index size = extent(starts, 0) - 1, count = extent(neighbours, 0);
  require(size > 0 && first[0] == 0 && first[size] == count && std::is_sorted(first, first + size + 1),
          "starts", "must rise from 0 to the number of entries");
  require(size + count < (Index(1) << 28), "neighbours", "is too long");  // the ordering counts in 32 bits
  auto pattern = std::make_shared<Elimination>();
  pattern->starts.assign(first, first + size + 1);
  pattern->neighbours.assign(each, each + count);
  for (const Index j : pattern->neighbours) require(0 <= j && j < size, "neighbours", "is out of range");
  py::gil_scoped_release release;
  return pattern->analyse(most) ? pattern : nullptr;
}

struct Factor {
  std::shared_ptr<const Elimination> pattern;
  Index rows;
  std::variant<SparseCholesky<1>, SparseCholesky<2>, SparseCholesky<3>> L;
};

template <int D>
std::unique_ptr<Factor> factorise(std::shared_ptr<const Elimination> pattern, const double* values,
                                  double shift) {
  py::gil_scoped_release release;
  SparseCholesky<D> L(*pattern);
  if (!L.factorise(values, shift)) return nullptr;
  return std::unique_ptr<Factor>(new Factor{pattern, pattern->size() * D, std::move(L)});
}

const Submodule sparse_cholesky_module("sparse_cholesky", [](py::module_& module) {
  py::class_<Factor>(module, "Factor", py::module_local())
      .def("solve",
           [](const Factor& factor, Arg block) {
             const auto X = matrix<double>(block, "X", factor.rows);
             py::gil_scoped_release release;
             std::visit([&](const auto& L) { L.solve(X); }, factor.L);
           })
      .def("rounding", [](const Factor& factor, Arg out) {
        double* r = vector<double>(out, "out", factor.rows);
        py::gil_scoped_release release;
        std::visit([&](const auto& L) { L.rounding(r); }, factor.L);
      });
  py::class_<Elimination, std::shared_ptr<Elimination>>(module, "Elimination", py::module_local())
      .def("factorise", [](std::shared_ptr<Elimination> pattern, Arg blocks, double shift) {
        const double* values = memory<const double>(blocks, "blocks", 3);
        const Index side = extent(blocks, 1);
        require(extent(blocks, 0) == Index(pattern->neighbours.size()), "blocks", "has the wrong length");
        require(1 <= side && side <= 3 && extent(blocks, 2) == side, "blocks",
                "must be square, of side 1 to 3");
        return (side == 1 ? factorise<1> : side == 2 ? factorise<2> : factorise<3>)(pattern, values, shift);
      });
  module.def("analyse", analyse);
});

}  // namespace
}  // namespace bmfast::binding
