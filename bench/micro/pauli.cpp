#include "kernels/pauli.h"

#include "limits.h"

namespace bmfast::micro {
namespace {

// An addition counts as one multiply-add.
void pauli_transform(benchmark::State& state) {
  const Index qubits = state.range(0), side = Index(1) << qubits;
  const auto packed = random_values<double>(side * side);
  auto table = packed;
  for (auto _ : state) {
    std::copy(packed.begin(), packed.end(), table.begin());
    pauli::transform({table.data(), side, side}, false, 1);
    benchmark::DoNotOptimize(table.data());
  }
  report_share<double>(state, double(qubits) * side * side, 24.0 * side * side);
}

// Every outcome of 2,000 random bases, forward and back.
void pauli_bases(benchmark::State& state) {
  const Index qubits = state.range(0), side = Index(1) << qubits, count = 2000;
  const auto letters = random_values<int>(count * qubits, 1, 4);
  std::vector<std::int32_t> masks(2 * count), outcomes(count * side);
  std::vector<std::int64_t> starts(count + 1);
  for (Index k = 0; k < count * qubits; ++k) {
    masks[k / qubits * 2] |= (letters[k] >> 1) << k % qubits;
    masks[k / qubits * 2 + 1] |= (letters[k] & 1) << k % qubits;
  }
  for (Index k = 0; k < count * side; ++k) outcomes[k] = k % side;
  for (Index b = 0; b <= count; ++b) starts[b] = b * side;
  const pauli::Bases bases{{masks.data(), count, 2}, starts.data(), outcomes.data()};
  const auto table = random_values<double>(side * side);
  std::vector<double> values(count * side), sums(side * side);
  for (auto _ : state) {
    pauli::probabilities(bases, {table.data(), side, side}, values.data(), 1);
    pauli::spread(bases, values.data(), {sums.data(), side, side}, 1);
    benchmark::DoNotOptimize(sums.data());
  }
  report_share<double>(state, 2.0 * qubits * count * side, 24.0 * count * side + 16.0 * side * side);
}

BENCHMARK(pauli_transform)->Arg(6)->Arg(10);
BENCHMARK(pauli_bases)->Arg(6)->Arg(10);

}  // namespace
}  // namespace bmfast::micro
