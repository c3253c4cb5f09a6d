// The sensing operators: A alone, its adjoint alone, and both in one pass.
#include "kernels/hadamard.h"
#include "kernels/quantised.h"
#include "limits.h"

namespace bmfast::micro {
namespace {

enum Mode { kForward = 1, kAdjoint = 2, kFused = 3 };

struct Measurements {
  std::vector<double> weights, terms;
  explicit Measurements(Index count) : weights(random_values<double>(count)), terms(count) {}
  sensing::Middle<double> middle(Mode mode) {
    return {{}, nullptr, weights.data(), {mode & kForward ? terms.data() : nullptr, 1, Index(terms.size())}};
  }
};

// 3,000 matrices of 100 x 100: 240 MB.
template <class Stored>
void pass_over_stack(benchmark::State& state, Mode mode) {
  constexpr Index kCount = 3000, kCells = 10000;
  const auto stack = random_values<Stored>(kCount * kCells);
  const auto x = random_values<double>(kCells);
  std::vector<double> g(kCells);
  Measurements measured(kCount);
  for (auto _ : state) {
    sensing::dense<double, Stored>({stack.data(), kCount, kCells}, mode & kForward ? x.data() : nullptr,
                                   measured.middle(mode), mode & kAdjoint ? g.data() : nullptr, 1);
    benchmark::ClobberMemory();
  }
  report_share<double>(state, (mode == kFused ? 2. : 1.) * stack.size(), sizeof(Stored) * stack.size());
}
constexpr auto dense_stack = pass_over_stack<double>, float32_stack = pass_over_stack<float>;
BENCHMARK_CAPTURE(dense_stack, forward, kForward)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(dense_stack, adjoint, kAdjoint)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(dense_stack, fused, kFused)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(float32_stack, fused, kFused)->Unit(benchmark::kMillisecond);

// The same stack in 16 bits. The argument is the matrices' side if their symmetric parts are kept, else 0.
struct QuantisedStack {
  static constexpr Index kCount = 3000, kCells = 10000;
  Index side, half = rounded_up((side ? (kCells + side) / 2 : kCells) / 2, quantised::kWordsPerLine);
  std::vector<double> stack = random_values<double>(kCount * kCells), scales = std::vector<double>(kCount);
  Buffer<quantised::Word> words{kCount * half};

  void pack() {
    quantised::pack<double>({stack.data(), kCount, kCells}, side, {words.data(), kCount, half}, scales.data(),
                            1);
  }
};

void quantise(benchmark::State& state) {
  QuantisedStack q{state.range(0)};
  for (auto _ : state) q.pack(), benchmark::ClobberMemory();
  report_share<double>(state, 0, q.kCount * (8. * q.kCells + 4. * q.half));
}
BENCHMARK(quantise)->Arg(0)->Arg(100)->Unit(benchmark::kMillisecond);

void quantised_normal(benchmark::State& state) {
  QuantisedStack q{state.range(0)};
  q.pack();
  const auto x = random_values<float>(2 * q.half), weights = random_values<float>(q.kCount);
  std::vector<float> products(q.kCount), g(2 * q.half);
  for (auto _ : state) {
    quantised::normal({q.words.data(), q.kCount, q.half}, x.data(), weights.data(), products.data(), g.data(),
                      1);
    benchmark::ClobberMemory();
  }
  report_share<float>(state, 4. * q.kCount * q.half, 4. * q.kCount * q.half);
}
BENCHMARK(quantised_normal)->Arg(0)->Arg(100)->Unit(benchmark::kMillisecond);

// 10,000 measurements of a 500 x 500 matrix. The argument is the rank.
void rank_one(benchmark::State& state, Mode mode) {
  constexpr Index kCount = 10000, kSide = 500;
  const Index rank = state.range(0);
  const auto a = random_values<double>(kCount * kSide), b = a, factor = random_values<double>(rank * kSide);
  std::vector<double> out(2 * rank * kSide);
  Measurements measured(kCount);
  for (auto _ : state) {
    sensing::rank_one<double>({a.data(), kCount, kSide}, {b.data(), kCount, kSide},
                              {factor.data(), rank, kSide}, {factor.data(), rank, kSide},
                              measured.middle(mode), nullptr, mode & kAdjoint ? out.data() : nullptr, 1);
    benchmark::ClobberMemory();
  }
  report_share<double>(state, (mode == kFused ? 4. : 2.) * a.size() * rank, 16. * a.size());
}
BENCHMARK_CAPTURE(rank_one, forward, kForward)->Arg(1)->Arg(8)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(rank_one, fused, kFused)->Arg(1)->Arg(8)->Unit(benchmark::kMillisecond);

// Every 32nd output for a 1,024 x 1,024 matrix. Each of the 20 levels is counted as an operation a cell.
void fast_sensing(benchmark::State& state, Mode mode) {
  constexpr Index kCells = 1 << 20, kCount = kCells / 32;
  const std::vector<std::int8_t> signs(kCells, -1);
  std::vector<Index> chosen(kCount);
  for (Index k = 0; k < kCount; ++k) chosen[k] = 32 * k;
  const auto x = random_values<double>(kCells);
  std::vector<double> work(kCells);
  Measurements measured(kCount);
  for (auto _ : state) {
    sensing::subsampled<double>({kCount, kCells, kCells, signs.data(), chosen.data()},
                                mode & kForward ? x.data() : nullptr, measured.middle(mode), mode & kAdjoint,
                                work.data(), 1);
    benchmark::ClobberMemory();
  }
  report_share<double>(state, 20. * kCells, 17. * kCells);
}
BENCHMARK_CAPTURE(fast_sensing, forward, kForward)->Unit(benchmark::kMillisecond);
BENCHMARK_CAPTURE(fast_sensing, adjoint, kAdjoint)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace bmfast::micro
