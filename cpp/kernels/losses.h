// Losses of a prediction x and an observation y, one vector at a time. Each has infimum 0, and derivatives
// are in x. A new loss is one struct here and one case in with_loss.
#pragma once

#include <limits>

#include "simd.h"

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

// A quotient of two polynomials, whose coefficients start from the highest power.
template <int Count>
struct Rational {
  double above[Count], below[Count];

  template <class T>
  Pack<T> operator()(Pack<T> q) const {
    Pack<T> top = T(above[0]), bottom = T(below[0]);
#pragma GCC unroll 16
    for (int k = 1; k < Count; ++k) top = madd(top, q, T(above[k])), bottom = madd(bottom, q, T(below[k]));
    return top / bottom;
  }
};

// tanh(t) / t and log cosh(t) / t^2 as functions of t^2, up to the t from which tanh t rounds to 1. They are
// least-squares fits of the relative error, which is below the type's epsilon. Every coefficient is positive,
// so nothing cancels.
template <class T>
struct Hyperbolic;

template <>
struct Hyperbolic<float> {
  static constexpr float kFlat = 8.5;
  static constexpr Rational<5> kTanh{{1.45213602e-08, 2.14368148e-05, 0.00354550714, 0.134229813, 1},
                                     {8.24938686e-07, 0.000336750132, 0.0260666363, 0.467563096, 1}};
  static constexpr Rational<6> kLogCosh{
      {1.28556269e-08, 1.31597125e-05, 0.00137535887, 0.0337375688, 0.247794113, 0.5},
      {6.25508935e-07, 0.000175057864, 0.00903275297, 0.133413434, 0.662253355, 1}};
};

template <>
struct Hyperbolic<double> {
  static constexpr double kFlat = 19;
  static constexpr Rational<10> kTanh{{2.575776718179489e-23, 7.573889852833365e-19, 3.10965480496358e-15,
                                       4.212341872450119e-12, 2.45556645284854e-09, 6.854680489021716e-07,
                                       9.377218966666342e-05, 0.005979208853516616, 0.15183543936447474, 1},
                                      {6.381821662436449e-21, 5.733633975091997e-17, 1.2860157039842876e-13,
                                       1.1199128802659676e-10, 4.484338499404321e-08, 8.776190324330035e-06,
                                       0.0008291230491410418, 0.03436879975278663, 0.4851687726978078, 1}};
  static constexpr Rational<16> kLogCosh{
      {1.08255810404642e-27, 2.952867286591585e-23, 1.086985353596718e-19, 1.2821302915628017e-16,
       6.42119773540469e-14, 1.569847004857901e-11, 2.0339365740538525e-09, 1.4735802712612027e-07,
       6.197029168265952e-06, 0.00015529390113241321, 0.0023592070352038974, 0.021868470240796863,
       0.12258831559160878, 0.4012304021031738, 0.6999977921508346, 0.5},
      {2.6018619922436955e-25, 2.146049585228949e-21, 4.283657658455245e-18, 3.250829328406738e-15,
       1.1376437052304204e-12, 2.041372737949324e-10, 2.007595812076886e-08, 1.1327213224867208e-06,
       3.7893095399397296e-05, 0.0007697577433083509, 0.009646098184810915, 0.07502164730501801,
       0.3588937171189295, 1.0191267349233568, 1.5666622509683332, 1}};
};

// a log cosh((x - y) / a)
struct LogCosh {
  static constexpr double kReach = kAnyReach;
  double scale;
  template <class T>
  Terms<T> at(Pack<T> x, Pack<T> y) const {
    using H = Hyperbolic<T>;
    const T a = T(scale), inverse = T(1 / scale);
    const Pack<T> t = (x - y) * inverse, size = abs(t), clamped = max(min(t, H::kFlat), -H::kFlat),
                  q = clamped * clamped;
    const Pack<T> value = a * madd(q, H::kLogCosh(q), size - abs(clamped));
    const Pack<T> ratio = H::kTanh(q), first = ratio * clamped;
    const Pack<T> stepping = ratio * (inverse * H::kFlat / max(size, H::kFlat));
    if constexpr (std::is_same_v<T, float>)
      return {value, first, inverse * max(T(1) - first * first, T(0)), stepping};
    const Pack<T> e = exp(T(-2) * min(size, T(30))), second = T(4) * e / ((T(1) + e) * (T(1) + e));
    return {value, max(min(first, T(1)), T(-1)), inverse * second, stepping};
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

// `evaluate` for one loss and a whole number of vectors.
template <unsigned Want, class Loss, class T>
[[gnu::noinline, gnu::flatten]] double evaluate_vectors(const Loss loss, Index count, const T* x, const T* y,
                                                        const T* w, Outputs<T> out) {
  constexpr Index lanes = kLanes<T>;
  const auto step = [=](Index k, const T* weights) {
    const Terms<T> terms = weighted_terms(loss, Pack<T>::load(x + k), Pack<T>::load(y + k), weights);
    if constexpr (Want & kValues) terms.value.store(out.values + k);
    if constexpr (Want & kFirst) terms.first.store(out.first + k);
    if constexpr (Want & kSecond) terms.second.store(out.curvature + k);
    if constexpr (Want & kStepping) terms.stepping.store(out.curvature + k);
    return Want & kTotal ? terms.value : T(0);
  };
  double total = 0;
  // Short runs keep the rounding error of a float32 sum small.
  for (Index run = 0; run < count; run += 64 * lanes) {
    Pack<T> partial = T(0);
    const Index end = std::min(count, run + 64 * lanes);
    if (w) {  // the compiler does not move this test out of a long loop
      for (Index k = run; k < end; k += lanes) partial = partial + step(k, w + k);
    } else {
      for (Index k = run; k < end; k += lanes) partial = partial + step(k, nullptr);
    }
    total += sum(partial);
  }
  return total;
}

// Writes the wanted terms of w[k] * loss(x[k], y[k]) for k < count, and returns their total. A null w
// means 1. An output may be the same array as x.
template <unsigned Want, class T>
[[gnu::noinline]] double evaluate(const LossSpec& loss, Index count, const T* x, const T* y, const T* w,
                                  Outputs<T> out) {
  constexpr Index lanes = kLanes<T>;
  const auto on_vectors = [&](auto... arguments) {
    return with_loss(
        loss, [&](auto chosen) { return evaluate_vectors<Want, decltype(chosen), T>(chosen, arguments...); });
  };
  const Index whole = count / lanes * lanes, rest = count - whole;
  double total = on_vectors(whole, x, y, w, out);
  if (rest == 0) return total;
  T tail[6][lanes] = {};
  for (Index k = 0; k < rest; ++k) {
    tail[0][k] = x[whole + k], tail[1][k] = y[whole + k], tail[2][k] = w ? w[whole + k] : T(1);
  }
  total += on_vectors(lanes, tail[0], tail[1], tail[2], Outputs<T>{tail[3], tail[4], tail[5]});
  for (Index k = 0; k < rest; ++k) {
    if constexpr (Want & kFirst) out.first[whole + k] = tail[3][k];
    if constexpr (Want & (kSecond | kStepping)) out.curvature[whole + k] = tail[4][k];
    if constexpr (Want & kValues) out.values[whole + k] = tail[5][k];
  }
  return total;
}

}  // namespace bmfast
