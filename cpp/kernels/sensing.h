// Sensing operators A. One pass measures, applies the loss and accumulates the adjoint, a block of
// measurements at a time, so each block is read from memory once and reused from cache.
#pragma once

#include <cmath>

#include "losses.h"
#include "parallel.h"

namespace bmfast::sensing {

inline constexpr Index kLongestBlock = 64;

// What happens between x = A(X) and the adjoint at z. With observations, z is the weighted loss's first
// derivative, and `terms` gets x, the loss and both derivatives. Without, z = weights * x, and `terms` gets
// x. With no `terms`, nothing is measured and z = weights.
template <class T>
struct Middle {
  LossSpec loss;
  const T* observed = nullptr;
  const T* weights = nullptr;
  Matrix<T> terms;

  void coefficients(Index begin, Index count, T* z) const {
    const T* w = weights ? weights + begin : nullptr;
    const auto row = [&](Index which) { return terms.row(which) + begin; };
    if (observed) {
      evaluate<kValues | kFirst | kSecond, T>(loss, count, row(0), observed + begin, w,
                                              {row(2), row(3), row(1)});
      std::copy_n(row(2), count, z);
      return;
    }
    for (Index k = 0; k < count; ++k) z[k] = (w ? w[k] : 1) * (terms ? row(0)[k] : 1);
  }
};

// out[i] = <row i, x> for Rows rows of `length` values.
template <int Rows, class Stored, class T>
inline void dots(const Stored* rows, Index length, const T* x, T* out) {
  using P = Pack<T>;
  constexpr Index lanes = kLanes<T>;
  P even[Rows], odd[Rows];
  for (int i = 0; i < Rows; ++i) even[i] = odd[i] = T(0);
  Index j = 0;
  for (; j + 2 * lanes <= length; j += 2 * lanes) {
    const P first = P::load(x + j), second = P::load(x + j + lanes);
    for (int i = 0; i < Rows; ++i) {
      even[i] = madd(P::load(rows + i * length + j), first, even[i]);
      odd[i] = madd(P::load(rows + i * length + j + lanes), second, odd[i]);
    }
  }
  for (int i = 0; i < Rows; ++i) {
    T total = sum(even[i] + odd[i]);
    for (Index k = j; k < length; ++k) total += rows[i * length + k] * x[k];
    out[i] = total;
  }
}

// out += sum of z[i] * row i.
template <int Rows, class Stored, class T>
inline void add_rows(const Stored* rows, Index length, const T* z, T* out) {
  using P = Pack<T>;
  P scale[Rows];
  for (int i = 0; i < Rows; ++i) scale[i] = z[i];
  Index j = 0;
  for (; j + kLanes<T> <= length; j += kLanes<T>) {
    P total = P::load(out + j);
    for (int i = 0; i < Rows; ++i) total = madd(scale[i], P::load(rows + i * length + j), total);
    total.store(out + j);
  }
  for (; j < length; ++j) {
    for (int i = 0; i < Rows; ++i) out[j] += z[i] * rows[i * length + j];
  }
}

template <class Stored, class T>
void dots(Matrix<const Stored> A, Index begin, Index count, const T* x, T* out) {
  Index i = 0;
  for (; i + 4 <= count; i += 4) dots<4>(A.row(begin + i), A.cols, x, out + i);
  for (; i < count; ++i) dots<1>(A.row(begin + i), A.cols, x, out + i);
}

template <class Stored, class T>
void add_rows(Matrix<const Stored> A, Index begin, Index count, const T* z, T* out) {
  Index i = 0;
  for (; i + 4 <= count; i += 4) add_rows<4>(A.row(begin + i), A.cols, z + i, out);
  for (; i < count; ++i) add_rows<1>(A.row(begin + i), A.cols, z + i, out);
}

// Measurements in a block that fills about `values` values of cache.
inline Index block_length(Index per_measurement, Index values) {
  return std::clamp<Index>(values / std::max<Index>(per_measurement, 1) / 4 * 4, 4, kLongestBlock);
}

// Calls body(part, begin, count, total) on blocks that cover the measurements. Each part adds into its own
// `total` of `length` values, and `out`, if there is one, gets their sum.
template <class T, class Body>
void accumulate(Index measurements, Index block, int parts, T* out, Index length, Body&& body) {
  const Index stride = out ? length + 16 : 0;  // a cache line between parts
  const Buffer<T> spare((parts - 1) * stride);
  if (out) std::fill_n(out, length, T(0));
  for_each_range(measurements, parts, [&](int part, Index begin, Index end) {
    T* total = part == 0 || !out ? out : spare.data() + (part - 1) * stride;
    for (Index k = begin; k < end; k += block) body(part, k, std::min(block, end - k), total);
  });
  for (int part = 1; out && part < parts; ++part) {
    for (Index j = 0; j < length; ++j) out[j] += spare[(part - 1) * stride + j];
  }
}

// terms = A x and g = A' z, for a dense A. Either of x and g may be absent. The arithmetic is in T, whatever
// type A is stored in.
template <class T, class Stored = T>
void dense(Matrix<const Stored> A, const T* x, const Middle<T>& middle, T* g, int threads) {
  const int parts = count_parts(double(A.rows) * A.cols, threads);
  accumulate(A.rows, block_length(A.cols, 8192), parts, g, A.cols,
             [&](int, Index begin, Index count, T* total) {
               T z[kLongestBlock];
               if (x) dots(A, begin, count, x, middle.terms.row(0) + begin);
               if (!g) return;
               middle.coefficients(begin, count, z);
               add_rows(A, begin, count, z, total);
             });
}

template <class T>
struct CompressedRows {
  Index rows, cols;
  const Index* starts;
  const std::int32_t* columns;
  const T* values;
};

// The same, for a sparse A.
template <class T>
void sparse(const CompressedRows<T>& A, const T* x, const Middle<T>& middle, T* g, int threads) {
  const Index stored = A.starts[A.rows];
  accumulate(A.rows, block_length(2 * stored / std::max<Index>(A.rows, 1), 8192),
             count_parts(4.0 * stored, threads), g, A.cols, [&](int, Index begin, Index count, T* total) {
               for (Index i = begin; x && i < begin + count; ++i) {
                 double dot = 0;
                 for (Index k = A.starts[i]; k < A.starts[i + 1]; ++k) dot += A.values[k] * x[A.columns[k]];
                 middle.terms.row(0)[i] = T(dot);
               }
               if (!g) return;
               T z[kLongestBlock];
               middle.coefficients(begin, count, z);
               for (Index i = begin; i < begin + count; ++i) {
                 const T scale = z[i - begin];
                 for (Index k = A.starts[i]; k < A.starts[i + 1]; ++k)
                   total[A.columns[k]] += scale * A.values[k];
               }
             });
}

// Measurement k is a[k]' L R' b[k], with the factors given transposed. `out` gets (Z R)' and then (Z' L)',
// for Z = a' diag(z) b. With `first`, L = [A U] and R = [V B], and it gets (Z V + G B)' and (Z' U + G' A)',
// for G = a' diag(first) b: the Hessian product. Without b, it is a, V is U and B is A, and the second
// half of `out`, which would equal the first, is left out.
template <class T>
void rank_one(Matrix<const T> a, Matrix<const T> b, Matrix<const T> Lt, Matrix<const T> Rt,
              const Middle<T>& middle, const T* first, T* out, int threads) {
  const Index width = Lt.rows, rank = first ? width / 2 : width, sides = a.cols + b.cols;
  const Index block = block_length(sides, 2048), stride = 2 * width * block + 16;
  const int parts = count_parts(double(a.rows) * sides * width, threads);
  const Buffer<T> scratch(parts * stride);
  accumulate(a.rows, block, parts, out, rank * sides, [&](int part, Index begin, Index count, T* total) {
    const Matrix<T> p{scratch.data() + part * stride, width, block}, q{p.row(width), width, block};
    T* x = middle.terms.row(0) + begin;
    std::fill_n(x, count, T(0));
    for (Index c = 0; c < width; ++c) {
      dots(a, begin, count, Lt.row(c), p.row(c));
      if (b) dots(b, begin, count, Rt.row(c), q.row(c));
    }
    for (Index c = 0; c < width; ++c) {
      if (!b) std::copy_n(p.row((c + rank) % width), count, q.row(c));
      for (Index k = 0; k < count; ++k) x[k] += p.row(c)[k] * q.row(c)[k];
    }
    if (!out) return;
    T z[kLongestBlock], left[kLongestBlock], right[kLongestBlock];
    middle.coefficients(begin, count, z);
    for (Index c = 0; c < rank; ++c) {
      const Index twin = first ? rank + c : c;
      for (Index k = 0; k < count; ++k) {
        const T slope = first ? first[begin + k] : 0;
        left[k] = z[k] * q.row(c)[k] + slope * q.row(twin)[k];
        right[k] = z[k] * p.row(twin)[k] + slope * p.row(c)[k];
      }
      add_rows(a, begin, count, left, total + c * a.cols);
      if (b) add_rows(b, begin, count, right, total + rank * a.cols + c * b.cols);
    }
  });
}

}  // namespace bmfast::sensing
