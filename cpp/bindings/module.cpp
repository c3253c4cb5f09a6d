#include "bindings/binding.h"

#define BMFAST_JOIN(a, b) a##b
#define BMFAST_NAME(build) BMFAST_JOIN(_kernels_, build)
#define BMFAST_MODULE(name, variable) PYBIND11_MODULE(name, variable)

namespace {

// Whether this CPU and its operating system can run the AVX2 build.
bool supports_avx2() {
#if defined(__x86_64__) && defined(__GNUC__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
  return false;
#endif
}

}  // namespace

BMFAST_MODULE(BMFAST_NAME(BMFAST_BUILD), module) {
  module.attr("supports_avx2") = supports_avx2();
  module.attr("vector_bytes") = bmfast::kLanes<float> * sizeof(float);
  module.attr("eigen") = std::to_string(EIGEN_WORLD_VERSION) + "." + std::to_string(EIGEN_MAJOR_VERSION) +
                         "." + std::to_string(EIGEN_MINOR_VERSION);
#ifdef _OPENMP
  module.attr("openmp") = true;
#else
  module.attr("openmp") = false;
#endif
  for (const auto* entry : bmfast::binding::Submodule::all()) {
    auto submodule = module.def_submodule(entry->name);
    entry->define(submodule);
  }
}
