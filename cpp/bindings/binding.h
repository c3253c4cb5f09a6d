// What every binding needs: views of NumPy arrays that are checked but never copied, and a way to add a
// submodule. CMakeLists.txt compiles many of these files as one, so their names must not clash.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>

#include <string>
#include <vector>

#include "kernels/simd.h"

namespace bmfast::binding {

namespace py = pybind11;
using Arg = py::handle;

inline constexpr Index kAnySize = -1;

[[noreturn, gnu::noinline]] inline void refuse(const char* name, const char* complaint) {
  throw py::value_error(std::string(name) + " " + complaint);
}

inline void require(bool condition, const char* name, const char* complaint) {
  if (!condition) refuse(name, complaint);
}

// The memory of an array of T, whatever its strides. A non-const T asks for a writeable array.
template <class T>
T* strided_memory(const py::array& array, const char* name, int dimensions) {
  require(array.ndim() == dimensions, name, "has the wrong number of dimensions");
  require(std::is_const_v<T> || array.writeable(), name, "is read-only");
  return static_cast<T*>(const_cast<void*>(array.data()));
}

// The same, for any object, which must be a contiguous array.
template <class T>
T* memory(Arg object, const char* name, int dimensions) {
  using Exact = py::array_t<std::remove_const_t<T>, py::array::c_style>;
  if (!Exact::check_(object)) {
    throw py::type_error(std::string(name) + " must be a C-contiguous array of " +
                         py::str(py::dtype::of<std::remove_const_t<T>>()).cast<std::string>());
  }
  const auto array = py::reinterpret_borrow<py::array>(object);
  require(reinterpret_cast<std::uintptr_t>(array.data()) % alignof(T) == 0, name, "is not aligned");
  return strided_memory<T>(array, name, dimensions);
}

inline Index extent(Arg object, int axis) { return py::reinterpret_borrow<py::array>(object).shape(axis); }

inline void require_shape(Arg object, const char* name, Index rows, Index cols) {
  require(rows == kAnySize || extent(object, 0) == rows, name, "has the wrong number of rows");
  require(cols == kAnySize || extent(object, 1) == cols, name, "has the wrong number of columns");
}

template <class T>
[[gnu::noinline]] Matrix<T> matrix(Arg object, const char* name, Index rows = kAnySize,
                                   Index cols = kAnySize) {
  T* data = memory<T>(object, name, 2);
  require_shape(object, name, rows, cols);
  return {data, extent(object, 0), extent(object, 1)};
}

template <class T>
[[gnu::noinline]] T* vector(Arg object, const char* name, Index size = kAnySize) {
  T* data = memory<T>(object, name, 1);
  require(size == kAnySize || extent(object, 0) == size, name, "has the wrong length");
  return data;
}

template <class T>
Matrix<T> optional_matrix(Arg object, const char* name, Index rows, Index cols = kAnySize) {
  return object.is_none() ? Matrix<T>{} : matrix<T>(object, name, rows, cols);
}

template <class T>
T* optional_vector(Arg object, const char* name, Index size) {
  return object.is_none() ? nullptr : vector<T>(object, name, size);
}

// Calls body(T{}), where T is float for a float32 array, and otherwise double.
template <class Body>
auto in_precision_of(Arg array, Body&& body) {
  return py::array_t<float>::check_(array) ? body(float{}) : body(double{});
}

// A static Submodule in a source file adds that file's functions to the extension.
struct Submodule {
  using Define = void (*)(py::module_&);
  const char* name;
  Define define;

  Submodule(const char* called, Define definition) : name(called), define(definition) {
    all().push_back(this);
  }
  static std::vector<const Submodule*>& all() {
    static std::vector<const Submodule*> submodules;
    return submodules;
  }
};

}  // namespace bmfast::binding
