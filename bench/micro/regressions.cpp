// Half a sweep of weighted PCA on a 2,000 x 200 table. The argument is the rank.
#include "kernels/regressions.h"

#include "limits.h"

namespace bmfast::micro {
namespace {

template <class T>
void table_regressions(benchmark::State& state, T, bool by_columns) {
  constexpr Index kRows = 2000, kCols = 200;
  const Index size = state.range(0), count = by_columns ? kCols : kRows, length = by_columns ? kRows : kCols;
  const auto values = random_values<double>(kRows * kCols),
             weights = random_values<double>(kRows * kCols, 0, 1);
  const auto design = random_values<double>(length * size), mass = random_values<double>(length, 1, 2);
  std::vector<double> penalty(size), x(count * size);
  const std::vector<float> single_values(values.begin(), values.end()),
      single_weights(weights.begin(), weights.end());
  const Index down = by_columns ? 1 : kCols, across = by_columns ? kCols : 1;
  const regressions::Table<double> table{values.data(), weights.data(), down, across};
  const regressions::Table<float> single{std::is_same_v<T, float> ? single_values.data() : nullptr,
                                         single_weights.data(), down, across};
  const regressions::Problem problem{table, single, {design.data(), length, size}, penalty.data(),
                                     size,  1e-11,  {x.data(), count, size}};
  for (auto _ : state) benchmark::DoNotOptimize(regressions::solve(problem, mass.data(), 1));
  report_share<T>(state, double(values.size()) * (Triangles::room(size) + 2 * size),
                  2.0 * sizeof(T) * values.size());
}

void sizes(benchmark::internal::Benchmark* each) { each->Arg(8)->Arg(24)->Unit(benchmark::kMillisecond); }

BENCHMARK_CAPTURE(table_regressions, rows_double, double{}, false)->Apply(sizes);
BENCHMARK_CAPTURE(table_regressions, columns_double, double{}, true)->Apply(sizes);
BENCHMARK_CAPTURE(table_regressions, rows_float, float{}, false)->Apply(sizes);
BENCHMARK_CAPTURE(table_regressions, columns_float, float{}, true)->Apply(sizes);

}  // namespace
}  // namespace bmfast::micro
