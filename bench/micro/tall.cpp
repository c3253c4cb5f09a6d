// Dense algebra on a factor of 100,000 rows, whose width is the argument, and the medians of groups.
#include "kernels/tall.h"

#include "kernels/medians.h"
#include "limits.h"

namespace bmfast::micro {
namespace {

constexpr Index kRows = 100'000;

struct Factors {
  Index width;
  std::vector<double> left, right, small;
  tall::Columns<const double> F, G, M;

  explicit Factors(const benchmark::State& state)
      : width(state.range(0)),
        left(random_values<double>(kRows * width)),
        right(left),
        small(random_values<double>(width * width)),
        F{left.data(), kRows, width, width},
        G{right.data(), kRows, width, width},
        M{small.data(), width, width, width} {}

  // For a call that streams both factors.
  void report(benchmark::State& state, double per_entry) const {
    report_share<double>(state, per_entry * left.size(), 16.0 * left.size());
  }
};

std::vector<std::int32_t> positions(Index below, unsigned seed) {
  const auto values = random_values<double>(kRows, 0, below, seed);
  return {values.begin(), values.end()};
}

void tall_times(benchmark::State& state) {
  Factors f(state);
  for (auto _ : state)
    tall::combine<double>({{}, {}, f.F, f.M}, {f.right.data(), kRows, f.width, f.width}, 1);
  f.report(state, f.width);
}

void tall_copy(benchmark::State& state) {
  Factors f(state);
  for (auto _ : state) tall::copy<double, double>(f.F, {f.right.data(), kRows, f.width, f.width}, 1);
  f.report(state, 0);
}

void tall_gram(benchmark::State& state) {
  Factors f(state);
  for (auto _ : state) tall::gram<double>(f.F, f.G, nullptr, {f.small.data(), f.width, f.width}, 1);
  f.report(state, f.width);
}

void tall_column_products(benchmark::State& state) {
  Factors f(state);
  for (auto _ : state) tall::column_products<double>(f.F, f.G, nullptr, f.small.data(), 1);
  f.report(state, 1);
}

void tall_paired_rows(benchmark::State& state) {
  const Factors f(state);
  const auto rows = positions(kRows, 1), cols = positions(kRows, 2);
  std::vector<double> out(kRows);
  for (auto _ : state)
    tall::paired_rows(f.F, f.G, f.left.data(), f.right.data(), kRows, rows.data(), cols.data(), out.data(),
                      1);
  f.report(state, 1);
}

void group_medians(benchmark::State& state) {
  const Index groups = state.range(0);
  const auto group_of = positions(groups, 1);
  const auto values = random_values<double>(kRows);
  std::vector<double> out(groups);
  std::vector<Index> counts(groups);
  for (auto _ : state) medians(group_of.data(), values.data(), kRows, out.data(), counts.data(), groups, 1);
  state.SetItemsProcessed(state.iterations() * kRows);
}

BENCHMARK(tall_times)->Arg(12)->Arg(64)->Unit(benchmark::kMillisecond);
BENCHMARK(tall_copy)->Arg(12)->Unit(benchmark::kMillisecond);
BENCHMARK(tall_gram)->Arg(12)->Arg(64)->Unit(benchmark::kMillisecond);
BENCHMARK(tall_column_products)->Arg(12)->Unit(benchmark::kMillisecond);
BENCHMARK(tall_paired_rows)->Arg(12)->Unit(benchmark::kMillisecond);
BENCHMARK(group_medians)->Arg(20)->Arg(5000)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace bmfast::micro
