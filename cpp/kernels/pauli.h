// Pauli measurements by Walsh-Hadamard transforms, with no measurement matrix stored.
//
// A Pauli string is two masks of bits: P(z, x) = i^|z & x| X^x Z^z. A `table` holds tr(K P(z, x)) at [z, x]
// for a Hermitian K of side 2^n. K itself is passed packed, as the real matrix Re K + Im K.
#pragma once

#include <bitset>
#include <utility>

#include "parallel.h"

namespace bmfast::pauli {

// Bases are transformed this many at a time, side by side, so that every butterfly fills its registers.
inline constexpr Index kTogether = 4;

// Row b of `masks` is basis b's (z, x). Its observed outcomes are outcomes[starts[b] : starts[b + 1]].
struct Bases {
  Matrix<const std::int32_t> masks;
  const std::int64_t* starts;
  const std::int32_t* outcomes;
};

// row[s] <- sum over t of (-1)^|s & t| row[t], on the first `width` columns; a multiple of the vector width.
inline void hadamard(double* data, Index rows, Index stride, Index width) {
  using P = Pack<double>;
  if (rows == 1) return;
  const Index part = rows / (rows == 2 ? 2 : 4), step = part * stride;
  // Depth first, so that all but the last few stages run in cache.
  if (part > 1) {
    for (Index first = 0; first < rows; first += part) hadamard(data + first * stride, part, stride, width);
  }
  for (Index i = 0; i < part; ++i) {
    for (double *at = data + i * stride, *end = at + width; at < end; at += kLanes<double>) {
      const P a = P::load(at), b = P::load(at + step);
      if (rows == 2) {
        (a + b).store(at), (a - b).store(at + step);
        continue;
      }
      const P c = P::load(at + 2 * step), d = P::load(at + 3 * step);
      ((a + b) + (c + d)).store(at), ((a - b) + (c - d)).store(at + step);
      ((a + b) - (c + d)).store(at + 2 * step), ((a - b) - (c - d)).store(at + 3 * step);
    }
  }
}

// Packed K to its table, in place: table[z, x] = sign(z & x) sum over j of (-1)^|z & j| K[j, j ^ x].
// The real part of K gives the strings with an even number of Ys, and the imaginary part the others.
// With `adjoint`, the transpose of that map.
inline void transform(Matrix<double> K, bool adjoint, int threads) {
  const Index side = K.rows;
  const int parts = count_parts(8.0 * side * side, threads);
  Buffer<double> signs(side);
  for (Index ys = 0; ys < side; ++ys) signs[ys] = (std::bitset<32>(ys).count() + 1) & 2 ? -1 : 1;
  const auto each_row = [&](bool shuffle) {
    for_each_range(side, parts, [&](int, Index begin, Index end) {
      for (Index j = begin; j < end; ++j) {
        double* row = K.row(j);
        if (!shuffle) {
          for (Index x = 0; x < side; ++x) row[x] *= signs[j & x];
        } else if (const Index bit = j & -j) {  // of x and j ^ x, just one has this bit clear
          for (Index k = 0; k < side / 2; ++k) {
            const Index x = k + (k & -bit);
            std::swap(row[x], row[j ^ x]);
          }
        }
      }
    });
  };
  each_row(!adjoint);
  if (side < kLanes<double>) {
    Buffer<double> wide(side * kLanes<double>);
    copy_rows(K.data, side, wide.data(), kLanes<double>, side, side);
    hadamard(wide.data(), side, kLanes<double>, kLanes<double>);
    copy_rows(wide.data(), kLanes<double>, K.data, side, side, side);
  } else {
    for_each_range(side / kLanes<double>, parts, [&](int, Index begin, Index end) {
      hadamard(K.data + begin * kLanes<double>, side, side, (end - begin) * kLanes<double>);
    });
  }
  each_row(adjoint);
}

// Calls body(part, first basis, number of bases, scratch of side x kTogether) on every group of bases.
template <class Body>
void for_each_group(const Bases& bases, Index side, int parts, Body&& body) {
  static_assert(kTogether % kLanes<double> == 0);
  const Index count = bases.masks.rows;
  Buffer<double> scratch(parts * side * kTogether);
  for_each_range((count + kTogether - 1) / kTogether, parts, [&](int part, Index begin, Index end) {
    for (Index first = begin * kTogether; first < end * kTogether; first += kTogether) {
      body(part, first, std::min(kTogether, count - first), &scratch[part * side * kTogether]);
    }
  });
}

// The probability of outcome o in basis (z, x) is the mean over s of (-1)^|o & s| table[s & z, s & x].
inline void probabilities(const Bases& bases, Matrix<const double> table, double* out, int threads) {
  const Index side = table.rows;
  const double share = 1.0 / side;
  const int parts = count_parts(16.0 * bases.masks.rows * side, threads);
  for_each_group(bases, side, parts, [&](int, Index first, Index count, double* block) {
    for (Index b = 0; b < kTogether; ++b) {
      const std::int32_t* masks = bases.masks.row(first + std::min(b, count - 1));
      const Index z = masks[0], x = masks[1];
      for (Index s = 0; s < side; ++s) block[s * kTogether + b] = table.row(s & z)[s & x];
    }
    hadamard(block, side, kTogether, kTogether);
    for (Index b = 0; b < count; ++b) {
      for (Index k = bases.starts[first + b]; k < bases.starts[first + b + 1]; ++k) {
        out[k] = share * block[(bases.outcomes[k] & (side - 1)) * kTogether + b];
      }
    }
  });
}

// The transpose of `probabilities`.
inline void spread(const Bases& bases, const double* values, Matrix<double> table, int threads) {
  const Index side = table.rows, size = side * side;
  const double share = 1.0 / side;
  // Each further part sums into a table of its own, which pays only if it has many bases to add.
  const int most = static_cast<int>(std::min<Index>(threads, 1 + bases.masks.rows / side));
  const int parts = count_parts(16.0 * bases.masks.rows * side, most);
  Buffer<double> others((parts - 1) * size);
  std::fill_n(table.data, size, 0.0);
  for_each_group(bases, side, parts, [&](int part, Index first, Index count, double* block) {
    std::fill_n(block, side * kTogether, 0.0);
    for (Index b = 0; b < count; ++b) {
      for (Index k = bases.starts[first + b]; k < bases.starts[first + b + 1]; ++k) {
        block[(bases.outcomes[k] & (side - 1)) * kTogether + b] += share * values[k];
      }
    }
    hadamard(block, side, kTogether, kTogether);
    double* sums = part ? &others[(part - 1) * size] : table.data;
    for (Index b = 0; b < count; ++b) {
      const Index z = bases.masks.row(first + b)[0], x = bases.masks.row(first + b)[1];
      for (Index s = 0; s < side; ++s) sums[(s & z) * side + (s & x)] += block[s * kTogether + b];
    }
  });
  for (int part = 1; part < parts; ++part) {
    for (Index k = 0; k < size; ++k) table.data[k] += others[(part - 1) * size + k];
  }
}

}  // namespace bmfast::pauli
