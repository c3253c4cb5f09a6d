// Dense algebra on tall factors. An array may be some neighbouring columns of a wider one.
#include "kernels/tall.h"

#include "bindings/binding.h"

namespace bmfast::binding {
namespace {

using tall::Columns;

template <class T>
Columns<T> columns(Arg object, const char* name, Index rows = kAnySize, Index cols = kAnySize) {
  require(py::array_t<std::remove_const_t<T>>::check_(object), name,
          "is not an array of the right precision");
  const auto array = py::reinterpret_borrow<py::array>(object);
  T* data = strided_memory<T>(array, name, 2);
  require_shape(array, name, rows, cols);
  require(array.flags() & py::detail::npy_api::NPY_ARRAY_ALIGNED_, name, "is not aligned");
  constexpr Index size = sizeof(T);
  require(array.size() == 0 || array.shape(1) == 1 || array.strides(1) == size, name, "has gaps in its rows");
  return {data, array.shape(0), array.shape(1), array.strides(0) / size};
}

template <class T>
Columns<const T> optional_columns(Arg object, const char* name, Index rows, Index cols) {
  return object.is_none() ? Columns<const T>{} : columns<const T>(object, name, rows, cols);
}

void copy(Arg source, Arg out, int threads) {
  in_precision_of(source, [&](auto from_zero) {
    in_precision_of(out, [&](auto to_zero) {
      const auto from = columns<const decltype(from_zero)>(source, "source");
      const auto to = columns<decltype(to_zero)>(out, "out", from.rows, from.cols);
      py::gil_scoped_release release;
      tall::copy(from, to, threads);
    });
  });
}

void combine(Arg A, Arg column_scales, Arg B, double weight, Arg F, Arg M, Arg row_scales, Arg out,
             int threads) {
  in_precision_of(out, [&](auto zero) {
    using T = decltype(zero);
    const auto to = columns<T>(out, "out");
    tall::Sum<T> sum;
    sum.A = optional_columns<T>(A, "A", to.rows, to.cols),
    sum.B = optional_columns<T>(B, "B", to.rows, to.cols);
    require(!A.is_none() || B.is_none(), "B", "needs A");
    sum.F = optional_columns<T>(F, "F", to.rows, kAnySize);
    if (!F.is_none()) sum.M = columns<const T>(M, "M", sum.F.cols, to.cols);
    sum.row_scales = optional_vector<const T>(row_scales, "row_scales", to.rows);
    sum.column_scales = optional_vector<const T>(column_scales, "column_scales", to.cols);
    sum.weight = T(weight);
    py::gil_scoped_release release;
    tall::combine(sum, to, threads);
  });
}

void gram(Arg F, Arg G, Arg weights, Arg out, int threads) {
  in_precision_of(F, [&](auto zero) {
    using T = decltype(zero);
    const auto left = columns<const T>(F, "F"), right = columns<const T>(G, "G", left.rows);
    const T* each = optional_vector<const T>(weights, "weights", left.rows);
    const auto to = matrix<double>(out, "out", left.cols, right.cols);
    py::gil_scoped_release release;
    tall::gram(left, right, each, to, threads);
  });
}

void column_products(Arg F, Arg G, Arg weights, Arg out, int threads) {
  in_precision_of(F, [&](auto zero) {
    using T = decltype(zero);
    const auto left = columns<const T>(F, "F"), right = columns<const T>(G, "G", left.rows, left.cols);
    const T* each = optional_vector<const T>(weights, "weights", left.rows);
    double* to = vector<double>(out, "out", left.cols);
    py::gil_scoped_release release;
    tall::column_products(left, right, each, to, threads);
  });
}

void paired_rows(Arg U, Arg V, Arg a, Arg b, Arg rows, Arg cols, Arg out, int threads) {
  const auto left = columns<const double>(U, "U"), right = columns<const double>(V, "V", kAnySize, left.cols);
  const double *of_rows = vector<const double>(a, "a", left.rows),
               *of_cols = vector<const double>(b, "b", right.rows);
  double* to = vector<double>(out, "out");
  const Index count = extent(out, 0);
  const auto *i = vector<const std::int32_t>(rows, "rows", count),
             *j = vector<const std::int32_t>(cols, "cols", count);
  py::gil_scoped_release release;
  tall::paired_rows(left, right, of_rows, of_cols, count, i, j, to, threads);
}

const Submodule tall_module("tall", [](py::module_& module) {
  module.def("copy", copy);
  module.def("combine", combine);
  module.def("gram", gram);
  module.def("column_products", column_products);
  module.def("paired_rows", paired_rows);
});

}  // namespace
}  // namespace bmfast::binding
