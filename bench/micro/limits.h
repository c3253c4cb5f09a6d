// The machine's limits on one thread, measured once, and a kernel's share of them.
#pragma once

#include <benchmark/benchmark.h>

#include <ctime>
#include <random>
#include <vector>

#include "kernels/simd.h"

namespace bmfast::micro {

// In processor time, as Google Benchmark takes its rates.
template <class Body>
double least_seconds(int repeats, Body&& body) {
  double least = 1e9;
  for (int repeat = 0; repeat < repeats; ++repeat) {
    const auto start = std::clock();
    body();
    least = std::min(least, double(std::clock() - start) / CLOCKS_PER_SEC);
  }
  return least;
}

// Multiply-adds a second, from enough independent sums to hide their latency.
template <class T>
double multiply_add_rate() {
  constexpr int kSums = 12, kSteps = 1 << 20;
  static const double seconds = least_seconds(9, [] {
    volatile T seed = T(0.5);
    const Pack<T> half = T(seed);
    Pack<T> sums[kSums];
    for (auto& each : sums) each = T(seed);
    for (int step = 0; step < kSteps; ++step) {
#pragma GCC unroll 12
      for (int k = 0; k < kSums; ++k) sums[k] = madd(sums[k], half, half);
    }
    for (const auto& each : sums) seed = sum(each);
  });
  return double(kSums) * kSteps * kLanes<T> / seconds;
}

// Bytes a second, reading an array too large for any cache.
inline double memory_bandwidth() {
  constexpr Index kCount = Index(1) << 25;
  static const double seconds = [] {
    const Eigen::ArrayXd values = Eigen::ArrayXd::Ones(kCount);
    return least_seconds(5, [&] {
      double total = (values.head(kCount / 2) * values.tail(kCount / 2)).sum();
      benchmark::DoNotOptimize(total);
    });
  }();
  return kCount * sizeof(double) / seconds;
}

// Call after the timing loop, with one iteration's multiply-adds and the bytes that it must read or write.
// The limit is the longer of the two times that these need. Data that fits in cache can beat it.
template <class T>
void report_share(benchmark::State& state, double multiply_adds, double bytes) {
  const double arithmetic = multiply_adds / multiply_add_rate<T>(), memory = bytes / memory_bandwidth();
  state.counters["share"] = {std::max(arithmetic, memory), benchmark::Counter::kIsIterationInvariantRate};
  state.SetLabel(arithmetic > memory ? "of the multiply-add rate" : "of the memory bandwidth");
}

// Seeded values, uniform in [low, high).
template <class T>
std::vector<T> random_values(Index count, double low = -1, double high = 1, unsigned seed = 0) {
  std::mt19937 generator(seed);
  std::uniform_real_distribution<double> uniform(low, high);
  std::vector<T> values(count);
  for (auto& value : values) value = T(uniform(generator));
  return values;
}

}  // namespace bmfast::micro
