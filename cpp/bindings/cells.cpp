// The two layouts of cells: observed ones, and all of a dense matrix.
#include "bindings/cells.h"

#include "kernels/medians.h"

namespace bmfast::binding {
namespace {

constexpr Index kLongestSide = std::numeric_limits<SparseLayout::Column>::max();

// Types are local to a module, so that several builds can be loaded side by side.
template <class Layout>
py::class_<Layout> define_layout(py::module_& module, const char* name) {
  py::class_<Layout> type(module, name, py::module_local());
  type.def_property_readonly("rows", &Layout::rows);
  type.def_property_readonly("cols", &Layout::cols);
  type.def_property_readonly("cells", &Layout::cells);
  return type;
}

void require_sides(Index rows, Index cols) {
  require(rows >= 0 && cols > 0 && rows <= kLongestSide && cols <= kLongestSide, "the shape",
          "is out of range");
}

SparseLayout sort_cells(Index rows, Index cols, Arg row_of, Arg col_of, Arg order, int threads) {
  require_sides(rows, cols);
  const auto* i = vector<const SparseLayout::Column>(row_of, "row_of");
  const Index count = extent(row_of, 0);
  const auto* j = vector<const SparseLayout::Column>(col_of, "col_of", count);
  const auto sort = [&](auto* positions) {
    py::gil_scoped_release release;
    return SparseLayout(rows, cols, count, i, j, positions, threads);
  };
  return count <= kLongestSide ? sort(vector<std::int32_t>(order, "order", count))
                               : sort(vector<std::int64_t>(order, "order", count));
}

// The kernels trust a layout's indices, so Python sees them through a view that it cannot make writeable.
template <class T>
py::array frozen(const T* data, Index count, Arg owner) {
  py::array_t<T> view(count, data, owner);
  view.attr("setflags")(false);
  return view;
}

const Submodule cells_module("cells", [](py::module_& module) {
  auto dense = define_layout<DenseLayout>(module, "Dense");
  dense.def(py::init([](Index rows, Index cols) {
    require_sides(rows, cols);
    return DenseLayout(rows, cols);
  }));
  auto sparse = define_layout<SparseLayout>(module, "Sparse");
  sparse.def(py::init(&sort_cells), py::arg("rows"), py::arg("cols"), py::arg("row_of"), py::arg("col_of"),
             py::arg("order"), py::arg("threads") = 1);
  sparse.def("subset", [](const SparseLayout& layout, Arg keep, int threads) {
    const auto* flags =
        reinterpret_cast<const std::uint8_t*>(vector<const bool>(keep, "keep", layout.cells()));
    py::gil_scoped_release release;
    return SparseLayout(layout, flags, threads);
  });
  sparse.def("first_repeat", &SparseLayout::first_repeat, py::arg("threads") = 1,
             py::call_guard<py::gil_scoped_release>());
  sparse.def_property_readonly("starts", [](Arg self) {
    const auto& layout = self.cast<const SparseLayout&>();
    return frozen(layout.starts(), layout.rows() + 1, self);
  });
  sparse.def_property_readonly("columns", [](Arg self) {
    const auto& layout = self.cast<const SparseLayout&>();
    return frozen(layout.columns(), layout.cells(), self);
  });
  module.def("tally", [](Arg positions, Arg counts, int threads) {
    const auto* from = vector<const SparseLayout::Column>(positions, "positions");
    Index* to = vector<Index>(counts, "counts");
    const Index count = extent(positions, 0), size = extent(counts, 0);
    py::gil_scoped_release release;
    sort::tally(from, count, to, size, threads);
  });
  module.def("medians", [](Arg groups, Arg values, Arg out, Arg counts, int threads) {
    const auto* group_of = vector<const SparseLayout::Column>(groups, "groups");
    Index* sizes = vector<Index>(counts, "counts");
    const Index count = extent(groups, 0), size = extent(counts, 0);
    const double* from = vector<const double>(values, "values", count);
    double* to = vector<double>(out, "out", size);
    py::gil_scoped_release release;
    medians(group_of, from, count, to, sizes, size, threads);
  });
  define_products(dense, sparse);
  define_derivatives(dense, sparse);
  define_sweep(dense, sparse);
});

}  // namespace
}  // namespace bmfast::binding
