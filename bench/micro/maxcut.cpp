#include "kernels/graph.h"
#include "kernels/hermitian.h"
#include "limits.h"

namespace bmfast::micro {
namespace {

// Each vertex is joined to those at some fixed distances round a ring.
Graph ring(Index size, Index degree) {
  Graph C;
  for (Index i = 0; i <= size; ++i) C.starts.push_back(i * degree);
  for (Index i = 0; i < size; ++i) {
    for (Index k = 1; k <= degree / 2; ++k) {
      for (const Index step : {37 * k * k, size - 37 * k * k})
        C.neighbours.push_back(std::int32_t((i + step) % size));
    }
  }
  C.weights.assign(size * degree, 1.0);
  C.colour();
  return C;
}

void graph_update_rows(benchmark::State& state) {
  const Index size = 20000, rank = state.range(1);
  const Graph C = ring(size, state.range(0));
  auto W = random_values<float>(size * rank, -0.2, 0.2);
  for (auto _ : state) benchmark::DoNotOptimize(update_rows<float>(C, {W.data(), size, rank}, 0.9f, 1));
  report_share<float>(state, (C.degree() + 7) * size * rank, 12.0 * C.weights.size() + 8.0 * size * rank);
}
BENCHMARK(graph_update_rows)->ArgsProduct({{4, 40}, {16, 24}});

void graph_multiply(benchmark::State& state) {
  const Index size = 20000, cols = state.range(0);
  const Graph C = ring(size, 20);
  const auto X = random_values<double>(size * cols), shift = random_values<double>(size);
  auto out = X;
  for (auto _ : state) {
    multiply(C, shift.data(), {X.data(), size, cols}, {out.data(), size, cols}, 1);
    benchmark::DoNotOptimize(out.data());
  }
  report_share<double>(state, (C.degree() + 1) * size * cols, 12.0 * C.weights.size() + 16.0 * size * cols);
}
BENCHMARK(graph_multiply)->Arg(1)->Arg(24);

// The arguments are the matrix's size and the block's width.
void hermitian_multiply(benchmark::State& state) {
  const Index size = state.range(0), cols = 2 * state.range(1);
  const auto L = random_values<double>(2 * size * size), X = random_values<double>(size * cols);
  auto out = X;
  for (auto _ : state) {
    hermitian::multiply({L.data(), size, 2 * size}, {X.data(), size, cols}, {out.data(), size, cols}, 1);
    benchmark::DoNotOptimize(out.data());
  }
  report_share<double>(state, 2.0 * size * size * cols, 8.0 * size * size);
}
BENCHMARK(hermitian_multiply)->ArgsProduct({{500, 2000}, {1, 16}});

}  // namespace
}  // namespace bmfast::micro
