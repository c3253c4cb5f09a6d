cmake_minimum_required(VERSION 3.20...3.31)
project(bmfast LANGUAGES CXX)

option(BMFAST_WERROR "Treat compiler warnings as errors" OFF)
option(BMFAST_AVX2 "On x86-64, build the AVX2 module beside the baseline" ON)
option(BMFAST_THIS_CPU "Build only the module that this CPU runs fastest. The result is not portable" OFF)
option(BMFAST_SANITIZE "Build with AddressSanitizer and UBSan" OFF)
option(BMFAST_BENCHMARKS "Build the Google Benchmark micro-benchmarks" OFF)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m pybind11 --cmakedir
                OUTPUT_VARIABLE pybind11_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(pybind11 CONFIG REQUIRED)
find_package(OpenMP COMPONENTS CXX)
include(cpp/eigen.cmake)

# Each instruction set gets its own module, compiled from scratch with hidden symbols. If they shared
# an object file, the linker could merge an AVX2 instance of a template into the baseline build.
set(builds baseline)
if(BMFAST_AVX2 AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$"
   AND NOT CMAKE_OSX_ARCHITECTURES MATCHES "arm64")
  list(APPEND builds avx2)
endif()
if(BMFAST_THIS_CPU AND "avx2" IN_LIST builds)
  include(CheckCXXSourceRuns)
  check_cxx_source_runs([[int main() { return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")); }]]
                        BMFAST_CPU_HAS_AVX2)
  if(BMFAST_CPU_HAS_AVX2)
    set(builds avx2)
  else()
    set(builds baseline)
  endif()
endif()

function(bmfast_configure target build)
  target_include_directories(${target} PRIVATE "${PROJECT_SOURCE_DIR}/cpp")
  target_include_directories(${target} SYSTEM PRIVATE "${BMFAST_EIGEN}")
  target_compile_definitions(${target} PRIVATE EIGEN_MPL2_ONLY EIGEN_DONT_PARALLELIZE BMFAST_BUILD=${build})
  # Each build has its own namespace. GCC exports variable templates despite the hidden visibility, and the
  # loader would otherwise give the AVX2 module the baseline's vector widths.
  target_compile_definitions(${target} PRIVATE bmfast=bmfast_${build})
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${target} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  if(MSVC)
    target_compile_options(${target} PRIVATE /W3 $<$<STREQUAL:${build},avx2>:/arch:AVX2>)
    return()
  endif()
  # GCC warns that a vector type loses its alignment attribute as a template argument; Eigen relies on that.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-ignored-attributes -Wno-unknown-pragmas
                         $<$<BOOL:${BMFAST_WERROR}>:-Werror>)
  if(build STREQUAL "avx2")
    target_compile_options(${target} PRIVATE -mavx2 -mfma)
  endif()
  if(BMFAST_SANITIZE)
    target_compile_options(${target} PRIVATE -O1 -g1 -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_link_options(${target} PRIVATE -fsanitize=address,undefined)
  endif()
endfunction()

# A translation unit pays many seconds for pybind11 and Eigen, so each module is one. A lone module is two, for two
# cores: the kernels on cells, which share most of their templates, and the rest.
file(GLOB bindings CONFIGURE_DEPENDS cpp/bindings/*.cpp)
set_source_files_properties(${bindings} PROPERTIES UNITY_GROUP kernels)
list(LENGTH builds modules)
if(modules EQUAL 1)
  set(on_cells ${bindings})
  list(FILTER on_cells INCLUDE REGEX "/(cells|derivatives|products|sweep)[.]cpp$")
  set_source_files_properties(${on_cells} PROPERTIES UNITY_GROUP cells)
endif()
foreach(build IN LISTS builds)
  pybind11_add_module(_kernels_${build} NO_EXTRAS ${bindings})
  bmfast_configure(_kernels_${build} ${build})
  set_target_properties(_kernels_${build} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  install(TARGETS _kernels_${build} LIBRARY DESTINATION bmfast/_native)
endforeach()

# What bmfast.get_include() points to.
install(DIRECTORY cpp/kernels/ DESTINATION bmfast/include/bmfast)
install(DIRECTORY "${BMFAST_EIGEN}/Eigen" DESTINATION bmfast/include)
install(FILES cpp/bmfastConfig.cmake DESTINATION bmfast/include)

if(BMFAST_BENCHMARKS)
  find_package(benchmark REQUIRED)
  file(GLOB micro CONFIGURE_DEPENDS bench/micro/*.cpp)
  list(GET builds -1 fastest)
  add_executable(micro ${micro})
  bmfast_configure(micro ${fastest})
  target_link_libraries(micro PRIVATE benchmark::benchmark)
endif()
