// A compiled loss crosses from Python as the tuple (name, scale, factor).
#pragma once

#include "bindings/binding.h"
#include "kernels/losses.h"

namespace bmfast::binding {

inline LossSpec loss_spec(Arg object) {
  const auto [name, scale, factor] = object.cast<std::tuple<std::string, double, double>>();
  constexpr std::pair<const char*, LossKind> kKinds[] = {
      {"squared", LossKind::kSquared}, {"parabola", LossKind::kParabola}, {"logcosh", LossKind::kLogCosh},
      {"huber", LossKind::kHuber},     {"logistic", LossKind::kLogistic}, {"poisson", LossKind::kPoisson}};
  for (const auto& [known, kind] : kKinds) {
    if (name == known) return {kind, scale, factor};
  }
  throw py::value_error("no compiled loss is called " + name);
}

}  // namespace bmfast::binding
