#pragma once

#include "bindings/binding.h"

namespace bmfast::binding {

// Calls body(T{}), where T is float for a float32 array, and otherwise double.
template <class Body>
auto in_precision_of(py::handle array, Body&& body) {
  return py::array_t<float>::check_(array) ? body(float{}) : body(double{});
}

}  // namespace bmfast::binding
