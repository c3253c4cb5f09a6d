// The one parallel construct. Work is cut into parts that depend only on the thread count, and results are
// combined in the parts' order, so the same thread count gives the same bits.
#pragma once

#include "simd.h"

namespace bmfast {

// A part must hold this many multiply-adds (some tens of microseconds) to be worth waking a thread.
inline constexpr double kLeastWorkPerPart = 2e5;
// The cost of streaming an entry of a factor, in multiply-adds.
inline constexpr double kEntryWork = 8;

inline int count_parts(double multiply_adds, int threads) {
  return static_cast<int>(std::max(1.0, std::min<double>(multiply_adds / kLeastWorkPerPart, threads)));
}

// A reference to a function object, which hides its type. Whatever takes one is compiled only once.
template <class... Arguments>
class Callback {
 public:
  template <class Body>
  Callback(const Body& body)
      : body_(&body), call_([](const void* own, Arguments... arguments) {
          (*static_cast<const Body*>(own))(arguments...);
        }) {}

  void operator()(Arguments... arguments) const { call_(body_, arguments...); }

 private:
  const void* body_;
  void (*call_)(const void*, Arguments...);
};

// Calls body(part) for each part. The body must not throw or allocate. One part never enters OpenMP, whose
// GNU runtime hangs in a forked child.
[[gnu::noinline]] inline void for_each_part(int parts, Callback<int> body) {
  if (parts == 1) return body(0);
#pragma omp parallel for schedule(static, 1) num_threads(parts)
  for (int part = 0; part < parts; ++part) body(part);
}

// Calls body(part, begin, end) on equal ranges that cover [0, count).
inline void for_each_range(Index count, int parts, Callback<int, Index, Index> body) {
  for_each_part(parts, [&](int part) { body(part, count * part / parts, count * (part + 1) / parts); });
}

}  // namespace bmfast
