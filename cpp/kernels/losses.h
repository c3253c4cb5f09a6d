// Losses of a prediction x and an observation y, one vector at a time. Each has infimum 0, and derivatives
// are in x. A new loss is one struct here and one case in with_loss.
#pragma once

#include <limits>

#include "kernels/simd.h"

namespace bmfast {

// `stepping` is the curvature that row updates divide by: a Newton step with it cannot raise the loss,
// provided that it moves x by at most the loss's kReach.
template <class T>
struct Terms {
  Pack<T> value, first, second, stepping;
};

inline constexpr double kAnyReach = std::numeric_limits<double>::infinity();

// (x - y)^2 / 2
struct Squared {
  static constexpr double kReach = kAnyReach;
  template <class T>
  Terms<T> at(Pack<T> x, Pack<T> y) const {
    const Pack<T> t = x - y;
    return {T(0.5) * t * t, t, T(1), T(1)};
  }
};

// w x^2 / 2 - y x, which unlike the others takes its own weight w, of any sign, and has no infimum. It is
// what a listed cell adds to the squared loss of a matrix of zeros.
struct Parabola {
  static constexpr double kReach = kAnyReach;
  template <class T>
  Terms<T> at(Pack<T> x, Pack<T> y, Pack<T> w) const {
    return {x * madd(T(0.5) * w, x, -y), madd(w, x, -y), w, w};
  }
};

// a log cosh((x - y) / a)
struct LogCosh {
  static constexpr double kReach = kAnyReach;
  double scale;
  template <class T>
  Terms<T> at(Pack<T> x, Pack<T> y) const {
    const T a = T(scale), inverse = T(1 / scale);
    if constexpr (std::is_same_v<T, float>) {
      // With s = tanh |t|, which is rational to this precision, log cosh t = |t| - log(1 + s).
      const Pack<T> t = (x - y) * inverse, size = max(abs(t), T(1e-15));
      const Pack<T> first = Pack<T>::of(Eigen::internal::generic_fast_tanh_float(t.raw)), s = abs(first);
      const Pack<T> q = t * t, second = T(1) - s * s;
      // (s - log(1 + s)) / s^2 on [0, 1], by Chebyshev interpolation
      Pack<T> rest = T(-0.0071841053);
      for (double c :
           {0.037107574, -0.090190584, 0.14636261, -0.19539629, 0.24946231, -0.3333086, 0.49999981})
        rest = madd(rest, s, T(c));
      const Pack<T> near = size < T(0.05);
      const Pack<T> value = select(near, q * madd(q, T(-1. / 12), T(0.5)), madd(s * s, rest, size - s));
      const Pack<T> ratio = max(s, T(1e-15)) / size;
      return {a * value, first, inverse * second, inverse * ratio};
    }
    const Pack<T> t = (x - y) * inverse, size = abs(t), e = exp(T(-2) * min(size, T(30)));
    // Near 0 the closed forms cancel, and Taylor series take over.
    const Pack<T> near = size < T(0.1), q = min(t * t, T(1));
    Pack<T> ratio = T(-1382. / 155925), value = T(-691. / 935550);
    for (double c : {62. / 2835, -17. / 315, 2. / 15, -1. / 3, 1.}) ratio = madd(ratio, q, T(c));
    for (double c : {31. / 14175, -17. / 2520, 1. / 45, -1. / 12, 0.5}) value = madd(value, q, T(c));
    const Pack<T> share = T(1) / ((T(1) + e) * max(size, T(0.05)));
    ratio = select(near, ratio, (T(1) - e) * share);  // tanh(t) / t
    value = select(near, value * q, size + log(T(0.5) * (T(1) + e)));
    const Pack<T> second = T(4) * e / ((T(1) + e) * (T(1) + e));
    return {a * value, max(min(ratio * t, T(1)), T(-1)), inverse * second, inverse * ratio};
  }
};

// factor * ((x - y)^2 / 2 within `width` of y, and linear beyond). With factor = 1 / (width * scale) it is
// the smoothed Laplace loss.
struct Huber {
  static constexpr double kReach = kAnyReach;
  double width, factor;
  template <class T>
  Terms<T> at(Pack<T> x, Pack<T> y) const {
    const T d = T(width), c = T(factor);
    const Pack<T> t = x - y, clipped = max(min(t, d), -d);
    return {c * clipped * (t - T(0.5) * clipped), c * clipped, select(d < abs(t), T(0), c),
            T(factor * width) / max(abs(t), d)};
  }
};

template <class T>
inline Pack<T> x_log_x(Pack<T> x) {
  return x * log(max(x, std::numeric_limits<T>::min()));
}

// log(1 + exp x) - y x, less the entropy of y in [0, 1]
struct Logistic {
  static constexpr double kReach = 1;
  template <class T>
  Terms<T> at(Pack<T> x, Pack<T> y) const {
    const Pack<T> e = exp(-min(abs(x), T(std::is_same_v<T, float> ? 80 : 700)));
    const Pack<T> total = T(1) + e, large = T(1) / total, small = e * large, positive = T(0) < x;
    // log1p(e): the last term restores what rounding 1 + e lost.
    const Pack<T> log1p = log(total) + (e - (total - T(1))) * large;
    Pack<T> value = select(positive, T(1) - y, -y) * x + log1p;
    if (largest(y * (T(1) - y)) > 0) value = max(T(0), value + x_log_x(y) + x_log_x(T(1) - y));
    return {value, select(positive, T(1) - y - small, small - y), small * large, small * large};
  }
};

// exp x - y x, less its least value y - y log y
struct Poisson {
  static constexpr double kReach = 1;
  template <class T>
  Terms<T> at(Pack<T> x, Pack<T> y) const {
    const Pack<T> mean = exp(x);
    Pack<T> value = mean;
    if (largest(y) > 0) value = max(T(0), (mean - y) + (x_log_x(y) - y * x));
    return {value, mean - y, mean, mean};
  }
};

enum class LossKind { kSquared, kParabola, kLogCosh, kHuber, kLogistic, kPoisson };

struct LossSpec {
  LossKind kind = LossKind::kSquared;
  double scale = 1;
  double factor = 1;

  bool quadratic() const { return kind == LossKind::kSquared || kind == LossKind::kParabola; }
};

template <class Body>
inline auto with_loss(const LossSpec& loss, Body&& body) {
  switch (loss.kind) {
    case LossKind::kParabola:
      return body(Parabola{});
    case LossKind::kLogCosh:
      return body(LogCosh{loss.scale});
    case LossKind::kHuber:
      return body(Huber{loss.scale, loss.factor});
    case LossKind::kLogistic:
      return body(Logistic{});
    case LossKind::kPoisson:
      return body(Poisson{});
    default:
      return body(Squared{});
  }
}

inline double reach(const LossSpec& loss) {
  return with_loss(loss, [](auto chosen) { return decltype(chosen)::kReach; });
}

// The terms of w * loss(x, y), with w = 1 if it is null. A weight of 0 gives 0 even where the loss overflows.
template <class Loss, class T>
inline Terms<T> weighted_terms(const Loss loss, Pack<T> x, Pack<T> y, const T* w) {
  const Pack<T> weight = w ? Pack<T>::load(w) : T(1);
  if constexpr (std::is_same_v<Loss, Parabola>) {
    return loss.at(x, y, weight);
  } else {
    const Terms<T> terms = loss.at(x, y);
    const auto weigh = [&](Pack<T> term) { return w ? select(T(0) < weight, weight * term, T(0)) : term; };
    return {weigh(terms.value), weigh(terms.first), weigh(terms.second), weigh(terms.stepping)};
  }
}

// Which terms a caller needs; the compiler drops the rest. kSecond and kStepping share one output.
enum Wanted : unsigned { kTotal = 1, kValues = 2, kFirst = 4, kSecond = 8, kStepping = 16 };

template <class T>
struct Outputs {
  T* first = nullptr;
  T* curvature = nullptr;
  T* values = nullptr;
};

// Writes the wanted terms of w[k] * loss(x[k], y[k]) for k < count, and returns their total. A null w
// means 1. An output may be the same array as x.
template <unsigned Want, class Loss, class T>
[[gnu::noinline, gnu::flatten]] double evaluate_with(const Loss loss, Index count, const T* x, const T* y,
                                                     const T* w, Outputs<T> out) {
  constexpr Index lanes = kLanes<T>;
  const auto step = [loss](const T* xs, const T* ys, const T* ws, Outputs<T> to, Index k) {
    const Terms<T> terms =
        weighted_terms(loss, Pack<T>::load(xs + k), Pack<T>::load(ys + k), ws ? ws + k : ws);
    if constexpr (Want & kValues) terms.value.store(to.values + k);
    if constexpr (Want & kFirst) terms.first.store(to.first + k);
    if constexpr (Want & kSecond) terms.second.store(to.curvature + k);
    if constexpr (Want & kStepping) terms.stepping.store(to.curvature + k);
    return Want & kTotal ? terms.value : T(0);
  };
  double total = 0;
  const Index whole = count / lanes * lanes, rest = count - whole;
  // Short runs keep the rounding error of a float32 sum small.
  for (Index run = 0; run < whole; run += 64 * lanes) {
    Pack<T> partial = T(0);
    const Index end = std::min(whole, run + 64 * lanes);
    for (Index k = run; k < end; k += lanes) partial = partial + step(x, y, w, out, k);
    total += sum(partial);
  }
  if (rest == 0) return total;
  T tail[6][lanes] = {};
  for (Index k = 0; k < rest; ++k) {
    tail[0][k] = x[whole + k], tail[1][k] = y[whole + k], tail[2][k] = w ? w[whole + k] : T(1);
  }
  total += sum(step(tail[0], tail[1], tail[2], {tail[3], tail[4], tail[5]}, 0));
  for (Index k = 0; k < rest; ++k) {
    if constexpr (Want & kFirst) out.first[whole + k] = tail[3][k];
    if constexpr (Want & (kSecond | kStepping)) out.curvature[whole + k] = tail[4][k];
    if constexpr (Want & kValues) out.values[whole + k] = tail[5][k];
  }
  return total;
}

template <unsigned Want, class T>
inline double evaluate(const LossSpec& loss, Index count, const T* x, const T* y, const T* w,
                       Outputs<T> out) {
  return with_loss(loss, [&](auto chosen) { return evaluate_with<Want>(chosen, count, x, y, w, out); });
}

}  // namespace bmfast
