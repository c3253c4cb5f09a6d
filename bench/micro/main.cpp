#include "limits.h"

int main(int argc, char** argv) {
  using namespace bmfast::micro;
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 1;
  const auto billions = [](double rate) { return std::to_string(rate / 1e9); };
  benchmark::AddCustomContext("memory bandwidth, GB/s", billions(memory_bandwidth()));
  benchmark::AddCustomContext("float64 multiply-adds, G/s", billions(multiply_add_rate<double>()));
  benchmark::AddCustomContext("float32 multiply-adds, G/s", billions(multiply_add_rate<float>()));
  benchmark::RunSpecifiedBenchmarks();
}
