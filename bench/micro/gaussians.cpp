#include <limits>

#include "kernels/inverses.h"
#include "kernels/mixture.h"
#include "limits.h"

namespace bmfast::micro {
namespace {

// One Gaussian's E step on rows of this width, with this percentage of gaps.
void gaussians_expectations(benchmark::State& state) {
  const Index width = state.range(0), count = 2000;
  auto table = random_values<double>(count * width, 0, 100);
  double multiply_adds = 0;
  for (Index i = 0; i < count; ++i) {
    double gaps = 0;
    for (Index j = i * width; j < (i + 1) * width; ++j) {
      if (table[j] < state.range(1)) table[j] = std::numeric_limits<double>::quiet_NaN(), ++gaps;
    }
    multiply_adds += 1.5 * width * width + 0.5 * gaps * gaps * gaps;
  }
  std::vector<double> precision(width * width, 0.5), mean(width), weights(count, 1.0);
  for (Index j = 0; j < width; ++j) precision[j * (width + 1)] = 2;
  std::vector<double> sums(width), squares(width * width);
  double log_height = 0, total = 0;
  const Mixture mixture{&log_height, {mean.data(), 1, width}, {precision.data(), 1, width * width}};
  for (auto _ : state) {
    benchmark::DoNotOptimize(add_expectations({table.data(), count, width}, weights.data(), mixture, &total,
                                              {sums.data(), 1, width}, {squares.data(), 1, width * width},
                                              1));
  }
  report_share<double>(state, multiply_adds, 8.0 * count * width);
}
BENCHMARK(gaussians_expectations)->Args({12, 20})->Args({50, 20})->Args({70, 60});

void gaussians_inverses(benchmark::State& state) {
  const Index size = state.range(0), count = 1001, entries = Triangles::room(size);
  // Each call inverts the last one's result, which is positive definite again.
  std::vector<double> packed(entries * count, 1.0), log_determinants(count);
  for (auto _ : state) invert_shifted({packed.data(), entries, count}, size, log_determinants.data(), 1);
  report_share<double>(state, 1.0 * count * entries * size, 16.0 * count * entries);
}
BENCHMARK(gaussians_inverses)->Arg(6)->Arg(24);

}  // namespace
}  // namespace bmfast::micro
