#include "kernels/cholesky.h"

#include "limits.h"

namespace bmfast::micro {
namespace {

void cholesky_newton_steps(benchmark::State& state) {
  const Index size = state.range(0), count = 1001, entries = size * (size + 1) / 2;
  const auto packed = random_values<double>(entries * count), targets = random_values<double>(size * count);
  std::vector<double> shared(entries), x(size * count);
  for (Index j = 0; j < size; ++j) shared[j * (j + 3) / 2] = 4.0 * size;
  for (auto _ : state) {
    benchmark::DoNotOptimize(newton_steps({packed.data(), entries, count}, shared.data(),
                                          {targets.data(), size, count}, 1e-11, {x.data(), size, count}, 1));
  }
  report_share<double>(state, count * entries * (size / 3.0 + 4), 8.0 * count * (entries + 3 * size));
}
BENCHMARK(cholesky_newton_steps)->Arg(6)->Arg(24);

}  // namespace
}  // namespace bmfast::micro
