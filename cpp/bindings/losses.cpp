#include "bindings/loss_spec.h"
#include "kernels/parallel.h"

namespace bmfast::binding {
namespace {

void terms(Arg loss, Arg x, Arg y, Arg out, int threads) {
  const LossSpec spec = loss_spec(loss);
  const double* xs = vector<const double>(x, "x");
  const Index count = extent(x, 0);
  const double* ys = vector<const double>(y, "y", count);
  const Matrix<double> to = matrix<double>(out, "out", 3, count);
  py::gil_scoped_release release;
  for_each_range(count, count_parts(16.0 * count, threads), [&](int, Index begin, Index end) {
    evaluate<kValues | kFirst | kSecond, double>(spec, end - begin, xs + begin, ys + begin, nullptr,
                                                 {to.row(1) + begin, to.row(2) + begin, to.row(0) + begin});
  });
}

const Submodule losses_module("losses", [](py::module_& module) {
  module.def("terms", terms);
  module.def("reach", [](Arg loss) { return reach(loss_spec(loss)); });
});

}  // namespace
}  // namespace bmfast::binding
