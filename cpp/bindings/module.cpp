// The extension module: what it was built for, its threads, and its submodules.
#include "bindings/binding.h"

#ifdef _OPENMP
#include <omp.h>
#endif
#ifdef _MSC_VER
#include <intrin.h>
#endif

#define BMFAST_JOIN(a, b) a##b
#define BMFAST_NAME(build) BMFAST_JOIN(_kernels_, build)
#define BMFAST_MODULE(name, variable) PYBIND11_MODULE(name, variable)

namespace {

// Whether this CPU and its operating system can run the AVX2 build.
bool supports_avx2() {
#if defined(__x86_64__) && defined(__GNUC__)
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#elif defined(_MSC_VER) && defined(_M_X64)
  int highest[4], basic[4], extended[4];  // EAX, EBX, ECX and EDX of the leaves 0, 1 and 7
  __cpuid(highest, 0);
  __cpuid(basic, 1);
  __cpuidex(extended, 7, 0);
  constexpr int kFmaOsxsaveAvx = 1 << 12 | 1 << 27 | 1 << 28, kAvx2 = 1 << 5;
  constexpr unsigned kSavesXmmAndYmm = 0x6;  // XGETBV may run only once OSXSAVE is known to be set
  return highest[0] >= 7 && (basic[2] & kFmaOsxsaveAvx) == kFmaOsxsaveAvx && (extended[1] & kAvx2) &&
         (_xgetbv(0) & kSavesXmmAndYmm) == kSavesXmmAndYmm;
#else
  return false;
#endif
}

// The calling thread's limit, which threadpoolctl and omp_set_num_threads change.
int thread_limit() {
#ifdef _OPENMP
  return omp_get_max_threads();
#else
  return std::numeric_limits<int>::max();
#endif
}

// The cores of all OpenMP's places, or none if it does not bind its threads.
pybind11::set bound_cores() {
  pybind11::set cores;
#if defined(_OPENMP) && _OPENMP >= 201511
  for (int place = 0; omp_get_proc_bind() != omp_proc_bind_false && place < omp_get_num_places(); ++place) {
    std::vector<int> members(omp_get_place_num_procs(place));
    omp_get_place_proc_ids(place, members.data());
    for (const int core : members) cores.add(core);
  }
#endif
  return cores;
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
  module.def("thread_limit", thread_limit);
  module.def("bound_cores", bound_cores);
  for (const auto* entry : bmfast::binding::Submodule::all()) {
    auto submodule = module.def_submodule(entry->name);
    entry->define(submodule);
  }
}
