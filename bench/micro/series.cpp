// The two banded solves along a series.
#include "kernels/series.h"

#include <limits>

#include "kernels/chain.h"
#include "limits.h"

namespace bmfast::micro {
namespace {

// 5,000 rows of 40 cells. The argument is the design's width.
void chain_solve(benchmark::State& state, bool is_linked) {
  constexpr Index kRows = 5000, kCells = 40;
  const Index width = state.range(0);
  std::vector<Index> starts(kRows + 1);
  std::vector<int> columns(kRows * kCells);
  for (Index t = 0; t <= kRows; ++t) starts[t] = t * kCells;
  for (Index k = 0; k < kRows * kCells; ++k) columns[k] = int(k % (2 * kCells));
  const auto design = random_values<double>(2 * kCells * width), right = random_values<double>(kRows * width);
  const std::vector<double> ones(kRows * kCells, 1.0), ridges(kRows * width, 3.0);
  const Chain chain{starts.data(),
                    columns.data(),
                    ones.data(),
                    {design.data(), 2 * kCells, width},
                    {ridges.data(), kRows, width},
                    is_linked ? ones.data() : nullptr,
                    ones.data()};
  for (auto _ : state) {
    auto x = right;
    solve_chain(chain, {x.data(), kRows, width}, kRows, 1);
    benchmark::DoNotOptimize(x.data());
  }
  const double squares = double(kRows) * width * width;
  report_share<double>(state, squares * (kCells + width) / 2, is_linked ? 16 * squares : 0);
}
BENCHMARK_CAPTURE(chain_solve, apart, false)->Arg(8)->Arg(32)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(chain_solve, linked, true)->Arg(8)->Arg(32)->Unit(benchmark::kMillisecond);

// The means and variances of a table's gaps, at two lags. The argument is its width; a third of it is gaps.
void series_gaps(benchmark::State& state) {
  constexpr Index kRows = 2000, kLags = 2;
  const Index width = state.range(0), window = (kLags + 1) * width;
  auto table = random_values<double>(kRows * width);
  for (Index k = 0; k < kRows * width; k += 3) table[k] = std::numeric_limits<double>::quiet_NaN();
  std::vector<int> depths(kRows);
  for (Index t = 0; t < kRows; ++t) depths[t] = int(std::min(t, kLags));
  std::vector<double> grams((kLags + 1) * window * window, 0.5), filled(table.size()),
      variances(table.size());
  for (Index k = 0; k < (kLags + 1) * window; ++k) grams[k * window + k % window] = 2;
  const std::vector<double> weights(kRows, 1.0);
  const Autoregression model{depths.data(), weights.data(), {grams.data(), kLags + 1, window * window}};
  for (auto _ : state) {
    std::fill(filled.begin(), filled.end(), 0.0);
    SeriesGaps gaps({table.data(), kRows, width}, model);
    gaps.fill({filled.data(), kRows, width});
    gaps.invert({variances.data(), kRows, width});
    benchmark::ClobberMemory();
  }
  const double count = kRows * width / 3.0, band = (kLags + 0.5) * width / 3;
  report_share<double>(state, count * (1.5 * band * band + (kLags + 1) * window), 32 * count * band);
}
BENCHMARK(series_gaps)->Arg(12)->Arg(60)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace bmfast::micro
