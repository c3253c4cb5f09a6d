// The steps of a sweep on the columns' factor, in V's precision.
#include "kernels/column_steps.h"

#include "bindings/binding.h"

namespace bmfast::binding {
namespace {

template <class T>
Matrix<const T> padded_factor(Arg V) {
  const auto factor = matrix<const T>(V, "V");
  require(factor.cols == padded<T>(factor.cols), "V", "is not padded to whole vectors");
  return factor;
}

// The memory of an array of V's shape.
template <class T, class Factor>
T* like(const Factor& V, Arg array, const char* name) {
  return matrix<T>(array, name, V.rows, V.cols).data;
}

void extrapolate(Arg V, Arg before, double momentum, Arg mass, Arg ahead, Arg profile, int threads) {
  in_precision_of(V, [&](auto zero) {
    using T = decltype(zero);
    const auto v = padded_factor<T>(V);
    const T *earlier = like<const T>(v, before, "before"), *masses = vector<const T>(mass, "mass", v.rows);
    T *moved = like<T>(v, ahead, "ahead"), *sums = vector<T>(profile, "profile", v.cols);
    py::gil_scoped_release release;
    column_steps::extrapolate(v, earlier, T(momentum), masses, moved, sums, threads);
  });
}

double directions(Arg per_row, Arg per_column, Arg centre, Arg V, Arg GtU, Arg gradient, Arg step,
                  Arg slope_and_curvature, int threads) {
  return in_precision_of(V, [&](auto zero) {
    using T = decltype(zero);
    const auto v = padded_factor<T>(V);
    const auto rows = matrix<const T>(per_row, "per_row", 3, v.rows),
               cols = matrix<const T>(per_column, "per_column", 4, v.cols);
    const T* centres = optional_matrix<const T>(centre, "centre", v.rows, v.cols).data;
    const column_steps::Model<T> model{rows.row(0), rows.row(1), rows.row(2), cols.row(0),
                                       cols.row(1), cols.row(2), cols.row(3), centres};
    const T* loss_gradient = like<const T>(v, GtU, "GtU");
    T *g = like<T>(v, gradient, "gradient"), *d = like<T>(v, step, "step");
    const auto sums = matrix<T>(slope_and_curvature, "slope_and_curvature", 2, v.rows);
    py::gil_scoped_release release;
    return column_steps::directions(model, v, loss_gradient, g, d, sums.row(0), sums.row(1), threads);
  });
}

double move(Arg V, Arg ahead, Arg gradient, Arg length, Arg step, int threads) {
  return in_precision_of(V, [&](auto zero) {
    using T = decltype(zero);
    const auto v = padded_factor<T>(V);
    const T *from = like<const T>(v, ahead, "ahead"), *g = like<const T>(v, gradient, "gradient");
    const T* lengths = vector<const T>(length, "length", v.rows);
    T* d = like<T>(v, step, "step");
    py::gil_scoped_release release;
    return column_steps::move(v, from, g, lengths, d, threads);
  });
}

const Submodule column_steps_module("column_steps", [](py::module_& module) {
  module.def("extrapolate", extrapolate);
  module.def("directions", directions);
  module.def("move", move);
});

}  // namespace
}  // namespace bmfast::binding
