// The kernels on observed cells and on dense matrices, as methods of the two layouts.
#include "bindings/loss_spec.h"
#include "kernels/dense_layout.h"
#include "kernels/products.h"
#include "kernels/sweep.h"

namespace bmfast::binding {
namespace {

using Arg = py::handle;
constexpr Index kLongestSide = std::numeric_limits<SparseLayout::Column>::max();

// Python passes (loss, y, weights or None, listed cells or None).
template <class T, class Layout>
Data<T> data_of(const Layout& layout, const py::tuple& data) {
  require(data.size() == 4, "data", "must be (loss, y, weights, listed)");
  const SparseLayout* listed = data[3].cast<const SparseLayout*>();
  if (listed) {
    require(std::is_same_v<Layout, DenseLayout> && listed->rows() == layout.rows() &&
                listed->cols() == layout.cols(),
            "listed", "needs a dense layout of the same shape");
  }
  const Index count = listed ? listed->cells() : layout.cells();
  return {loss_spec(data[0]), vector<const T>(data[1], "y", count),
          optional_vector<const T>(data[2], "weights", count), listed};
}

// A pair of arrays with the layout's row counts and one width.
template <class T>
struct Pair {
  Matrix<T> left, right;

  template <class Layout>
  Pair(const Layout& layout, Arg first, Arg second, Index width = kAnySize)
      : left(matrix<T>(first, "the rows' array", layout.rows(), width)),
        right(matrix<T>(second, "the columns' array", layout.cols(), left.cols)) {}
  Pair() = default;
};

template <class Body>
auto in_precision_of(Arg array, Body&& body) {
  return py::array_t<float>::check_(array) ? body(float{}) : body(double{});
}

template <class Layout>
void define_products(py::class_<Layout>& type) {
  type.def("products", [](const Layout& layout, Arg U, Arg V, Arg out, int threads) {
    const Pair<const double> factors(layout, U, V);
    double* to = vector<double>(out, "out", layout.cells());
    py::gil_scoped_release release;
    products(layout, factors.left, factors.right, to, threads);
  });
  type.def("multiply", [](const Layout& layout, Arg z, Arg U, Arg V, Arg ZV, Arg ZtU, int threads) {
    const double* values = vector<const double>(z, "z", layout.cells());
    const auto u = optional_matrix<const double>(U, "U", layout.rows());
    const auto v = optional_matrix<const double>(V, "V", layout.cols(), u ? u.cols : kAnySize);
    const auto left = v ? matrix<double>(ZV, "ZV", layout.rows(), v.cols) : Matrix<double>{};
    const auto right = u ? matrix<double>(ZtU, "ZtU", layout.cols(), u.cols) : Matrix<double>{};
    py::gil_scoped_release release;
    multiply(layout, values, u, v, left, right, threads);
  });
  type.def("gram_product", [](const Layout& layout, Arg z, Arg scale, Arg X, Arg out, int threads) {
    const double* values = vector<const double>(z, "z", layout.cells());
    const double* scales = vector<const double>(scale, "scale", layout.rows());
    const auto block = matrix<const double>(X, "X", layout.cols());
    const auto to = matrix<double>(out, "out", block.rows, block.cols);
    py::gil_scoped_release release;
    gram_product(layout, values, scales, block, to, threads);
  });
}

template <class Layout>
void define_derivatives(py::class_<Layout>& type) {
  using In = Pair<const double>;
  using Out = Pair<double>;
  type.def("value_gradient",
           [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg GV, Arg GtU, Arg z, int threads) {
             const auto f = data_of<double>(layout, data);
             const In at(layout, U, V);
             const Out out = GV.is_none() ? Out() : Out(layout, GV, GtU, at.left.cols);
             double* derivatives = optional_vector<double>(z, "z", layout.cells());
             py::gil_scoped_release release;
             return value_gradient(layout, f, at.left, at.right, out.left, out.right, derivatives, threads);
           });
  type.def("hessian_vector", [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg A, Arg B, Arg left,
                                Arg right, int threads) {
    const auto f = data_of<double>(layout, data);
    const In at(layout, U, V), along(layout, A, B, at.left.cols);
    const Out out(layout, left, right, at.left.cols);
    py::gil_scoped_release release;
    hessian_vector(layout, f, at.left, at.right, along.left, along.right, out.left, out.right, threads);
  });
  type.def("hessian_form", [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg A, Arg B, int threads) {
    const auto f = data_of<double>(layout, data);
    const In at(layout, U, V), along(layout, A, B, at.left.cols);
    py::gil_scoped_release release;
    return hessian_form(layout, f, at.left, at.right, along.left, along.right, threads);
  });
  type.def("curvature", [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg L, Arg R, int threads) {
    const auto f = data_of<double>(layout, data);
    const In at(layout, U, V), along(layout, L, R);
    py::gil_scoped_release release;
    return curvature(layout, f, at.left, at.right, along.left, along.right, threads);
  });
  type.def("hessian_diagonal",
           [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg left, Arg right, int threads) {
             const auto f = data_of<double>(layout, data);
             const In at(layout, U, V);
             const Out out(layout, left, right, at.left.cols);
             py::gil_scoped_release release;
             hessian_diagonal(layout, f, at.left, at.right, out.left, out.right, threads);
           });
}

template <class T, class Layout>
Pair<const T> padded_pair(const Layout& layout, Arg U, Arg V) {
  const Pair<const T> pair(layout, U, V);
  require(pair.left.cols == padded<T>(pair.left.cols) && pair.left.cols > 1, "U",
          "is not padded to whole vectors");
  return pair;
}

template <class Layout>
void define_sweep(py::class_<Layout>& type) {
  type.def("update_rows", [](const Layout& layout, py::tuple data, Arg per_row, Arg per_column,
                             double momentum, Arg U, Arg previous, Arg V, Arg GtU, Arg mass, Arg kept,
                             int threads) {
    return in_precision_of(U, [&](auto zero) {
      using T = decltype(zero);
      const auto f = data_of<T>(layout, data);
      const auto at = padded_pair<T>(layout, U, V);
      const Pair<T> out(layout, previous, GtU, at.left.cols);
      const auto rows = matrix<const T>(per_row, "per_row", 2, layout.rows());
      const auto cols = matrix<const T>(per_column, "per_column", 3, at.left.cols);
      const RowModel<T> model{rows.row(0), rows.row(1), cols.row(0), cols.row(1), cols.row(2), T(momentum)};
      T* masses = vector<T>(mass, "mass", layout.rows());
      T* keep = optional_vector<T>(kept, "kept", layout.cells());
      py::gil_scoped_release release;
      const RowTotals totals =
          update_rows(layout, f, model, at.left, out.left, at.right, out.right, masses, keep, threads);
      return std::make_tuple(totals.loss, totals.penalty, totals.decrement);
    });
  });
  type.def("column_curvature",
           [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg D, Arg kept, Arg out, int threads) {
             in_precision_of(U, [&](auto zero) {
               using T = decltype(zero);
               const auto f = data_of<T>(layout, data);
               const auto at = padded_pair<T>(layout, U, V);
               const auto direction = matrix<const T>(D, "D", layout.cols(), at.left.cols);
               const T* keep = optional_vector<const T>(kept, "kept", layout.cells());
               const auto to = matrix<T>(out, "out", 3, layout.cols());
               py::gil_scoped_release release;
               column_curvature(layout, f, at.left, at.right, direction, keep, to, threads);
             });
           });
  type.def("term_curvature",
           [](const Layout& layout, py::tuple data, Arg U, Arg V, Arg kept, Arg out, int threads) {
             in_precision_of(U, [&](auto zero) {
               using T = decltype(zero);
               const auto f = data_of<T>(layout, data);
               const auto at = padded_pair<T>(layout, U, V);
               const T* keep = optional_vector<const T>(kept, "kept", layout.cells());
               double* to = vector<double>(out, "out", at.left.cols);
               py::gil_scoped_release release;
               term_curvature(layout, f, at.left, at.right, keep, to, threads);
             });
           });
}

// Types are local to a module, so that several builds can be loaded side by side.
template <class Layout>
py::class_<Layout> define_layout(py::module_& module, const char* name) {
  py::class_<Layout> type(module, name, py::module_local());
  type.def_property_readonly("rows", &Layout::rows);
  type.def_property_readonly("cols", &Layout::cols);
  type.def_property_readonly("cells", &Layout::cells);
  define_products(type);
  define_derivatives(type);
  define_sweep(type);
  return type;
}

void require_shape(Index rows, Index cols) {
  require(rows >= 0 && cols > 0 && rows <= kLongestSide && cols <= kLongestSide, "the shape",
          "is out of range");
}

SparseLayout sort_cells(Index rows, Index cols, Arg row_of, Arg col_of, Arg order) {
  require_shape(rows, cols);
  const auto* i = vector<const SparseLayout::Column>(row_of, "row_of");
  const Index count = extent(row_of, 0);
  const auto* j = vector<const SparseLayout::Column>(col_of, "col_of", count);
  const auto sort = [&](auto* positions) {
    py::gil_scoped_release release;
    return SparseLayout(rows, cols, count, i, j, positions);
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

const Submodule submodule("cells", [](py::module_& module) {
  define_layout<DenseLayout>(module, "Dense").def(py::init([](Index rows, Index cols) {
    require_shape(rows, cols);
    return DenseLayout(rows, cols);
  }));
  auto sparse = define_layout<SparseLayout>(module, "Sparse");
  sparse.def(py::init(&sort_cells));
  sparse.def("first_repeat", &SparseLayout::first_repeat, py::call_guard<py::gil_scoped_release>());
  sparse.def_property_readonly("starts", [](Arg self) {
    const auto& layout = self.cast<const SparseLayout&>();
    return frozen(layout.starts(), layout.rows() + 1, self);
  });
  sparse.def_property_readonly("columns", [](Arg self) {
    const auto& layout = self.cast<const SparseLayout&>();
    return frozen(layout.columns(), layout.cells(), self);
  });
  sparse.def("gram_matrix", [](const SparseLayout& layout, Arg z, Arg scale, Arg out, int threads) {
    const double* values = vector<const double>(z, "z", layout.cells());
    const double* scales = vector<const double>(scale, "scale", layout.rows());
    const auto to = matrix<double>(out, "out", layout.cols(), layout.cols());
    py::gil_scoped_release release;
    gram_matrix(layout, values, scales, to, threads);
  });
});

}  // namespace
}  // namespace bmfast::binding
