// Views, aligned buffers, and one vector register with arithmetic operators.
#pragma once

#include <Eigen/Core>
#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <type_traits>

namespace bmfast {

using Index = std::int64_t;

// A contiguous row-major matrix that someone else owns. A null `data` marks an absent argument.
template <class T>
struct Matrix {
  T* data = nullptr;
  Index rows = 0;
  Index cols = 0;

  T* row(Index i) const { return data + i * cols; }
  explicit operator bool() const { return data != nullptr; }
};

template <class T>
inline constexpr Index kLanes = Eigen::internal::packet_traits<T>::size;

constexpr Index rounded_up(Index count, Index unit) { return (count + unit - 1) / unit * unit; }

// The least multiple of the vector width that holds `count` values; never 0, so rank 0 is no special case.
template <class T>
constexpr Index padded(Index count) {
  return rounded_up(std::max<Index>(count, 1), kLanes<T>);
}

// The widest register of this build, over Eigen's portable packet operations.
template <class T>
struct Pack {
  using Raw = typename Eigen::internal::packet_traits<T>::type;
  Raw raw;

  Pack() = default;
  Pack(T value) : raw(Eigen::internal::pset1<Raw>(value)) {}
  static Pack of(Raw value) {
    Pack pack;
    pack.raw = value;
    return pack;
  }
  static Pack load(const T* from) { return of(Eigen::internal::ploadu<Raw>(from)); }
  // The values at(0), at(1) and so on. Compilers vectorise a simple `at`.
  template <class At>
  static Pack generate(At at) {
    T values[kLanes<T>];
#pragma omp simd
    for (int k = 0; k < kLanes<T>; ++k) values[k] = T(at(k));
    return load(values);
  }
  template <class Other>
  static Pack load(const Other* from) {
#if defined(EIGEN_VECTORIZE_AVX) && !defined(EIGEN_VECTORIZE_AVX512)
    if constexpr (std::is_same_v<Other, float>) return of(_mm256_cvtps_pd(_mm_loadu_ps(from)));
#endif
    return generate([from](int k) { return from[k]; });
  }
  void store(T* to) const { Eigen::internal::pstoreu(to, raw); }

  friend Pack operator+(Pack a, Pack b) { return of(Eigen::internal::padd(a.raw, b.raw)); }
  friend Pack operator-(Pack a, Pack b) { return of(Eigen::internal::psub(a.raw, b.raw)); }
  friend Pack operator*(Pack a, Pack b) { return of(Eigen::internal::pmul(a.raw, b.raw)); }
  friend Pack operator/(Pack a, Pack b) { return of(Eigen::internal::pdiv(a.raw, b.raw)); }
  friend Pack operator-(Pack a) { return of(Eigen::internal::pnegate(a.raw)); }
  friend Pack operator<(Pack a, Pack b) { return of(Eigen::internal::pcmp_lt(a.raw, b.raw)); }
  friend Pack madd(Pack a, Pack b, Pack c) { return of(Eigen::internal::pmadd(a.raw, b.raw, c.raw)); }
  friend Pack select(Pack mask, Pack a, Pack b) {
    return of(Eigen::internal::pselect(mask.raw, a.raw, b.raw));
  }
  friend Pack min(Pack a, Pack b) { return of(Eigen::internal::pmin(a.raw, b.raw)); }
  friend Pack max(Pack a, Pack b) { return of(Eigen::internal::pmax(a.raw, b.raw)); }
  friend Pack abs(Pack a) { return of(Eigen::internal::pabs(a.raw)); }
  friend Pack exp(Pack a) { return of(Eigen::internal::pexp(a.raw)); }
  friend Pack log(Pack a) { return of(Eigen::internal::plog(a.raw)); }
  friend T sum(Pack a) { return Eigen::internal::predux(a.raw); }
  friend T largest(Pack a) { return Eigen::internal::predux_max(a.raw); }
};

// out[k] = sum(the k-th argument). Reducing four at once shares the shuffles.
template <class T>
inline void store_sums(Pack<T> a, Pack<T> b, Pack<T> c, Pack<T> d, T* out) {
#if defined(EIGEN_VECTORIZE_AVX) && !defined(EIGEN_VECTORIZE_AVX512)
  if constexpr (std::is_same_v<T, float>) {
    const __m256 ab = _mm256_unpacklo_ps(a.raw, b.raw), cd = _mm256_unpacklo_ps(c.raw, d.raw);
    const __m256 low = _mm256_add_ps(ab, _mm256_unpackhi_ps(a.raw, b.raw));
    const __m256 high = _mm256_add_ps(cd, _mm256_unpackhi_ps(c.raw, d.raw));
    const __m256 halves =
        _mm256_add_ps(_mm256_shuffle_ps(low, high, 0x44), _mm256_shuffle_ps(low, high, 0xEE));
    _mm_storeu_ps(out, _mm_add_ps(_mm256_castps256_ps128(halves), _mm256_extractf128_ps(halves, 1)));
  } else {
    const __m256d ab = _mm256_add_pd(_mm256_unpacklo_pd(a.raw, b.raw), _mm256_unpackhi_pd(a.raw, b.raw));
    const __m256d cd = _mm256_add_pd(_mm256_unpacklo_pd(c.raw, d.raw), _mm256_unpackhi_pd(c.raw, d.raw));
    _mm256_storeu_pd(out, _mm256_add_pd(_mm256_blend_pd(ab, cd, 0xC), _mm256_permute2f128_pd(ab, cd, 0x21)));
  }
#else
  out[0] = sum(a), out[1] = sum(b), out[2] = sum(c), out[3] = sum(d);
#endif
}

// All ones in the first `count` lanes, for select. A row's last vector is masked with it.
template <class T>
inline Pack<T> first_lanes(Index count) {
  return Pack<T>::of(Eigen::internal::plset<typename Pack<T>::Raw>(T(0))) < Pack<T>(T(count));
}

// Asks for the memory at an address, which need not be valid, to be brought into cache. GCC takes a function
// that only prefetches to do nothing, and deletes calls to it. The empty statement counts as an effect.
inline void prefetch(std::uintptr_t address) {
  Eigen::internal::prefetch(reinterpret_cast<const char*>(address));
#ifdef __GNUC__
  asm volatile("");
#endif
}

// Likewise for `count` values that follow the first `skip`.
template <class T>
inline void prefetch(const T* from, Index skip, Index count) {
  const auto first = reinterpret_cast<std::uintptr_t>(from) + skip * sizeof(T);
  for (std::size_t byte = 0; byte < count * sizeof(T); byte += 64) prefetch(first + byte);
}

// Zeroed storage on a cache line, with one spare line so that a last vector may overrun.
template <class T>
class Buffer {
 public:
  // The caller promises to write the first `unset` values, which are then not zeroed.
  explicit Buffer(Index count = 0, Index unset = 0)
      : data_(static_cast<T*>(::operator new(count * sizeof(T) + kLine, kAlign))) {
    std::fill(data_.get() + unset, data_.get() + count + kLine / sizeof(T), T{});
  }
  T* data() const { return data_.get(); }
  T& operator[](Index i) const { return data_.get()[i]; }

 private:
  static constexpr std::size_t kLine = 64;
  static constexpr std::align_val_t kAlign{kLine};
  struct Release {
    void operator()(T* data) const { ::operator delete(data, kAlign); }
  };
  std::unique_ptr<T, Release> data_;
};

// Copies `count` rows of `cols` values between arrays of different row lengths.
template <class T>
inline void copy_rows(const T* from, Index from_stride, T* to, Index to_stride, Index count, Index cols) {
  if (from_stride == cols && to_stride == cols) {
    std::copy_n(from, count * cols, to);
    return;
  }
  for (Index i = 0; i < count; ++i) std::copy_n(from + i * from_stride, cols, to + i * to_stride);
}

// Calls body(std::integral_constant<int, count>) for 1 <= count <= Most, so that loops over it unroll.
template <int Most, class Body>
inline void with_constant(Index count, Body&& body) {
  if constexpr (Most > 1) {
    if (count < Most) return with_constant<Most - 1>(count, body);
  }
  body(std::integral_constant<int, Most>{});
}

}  // namespace bmfast
