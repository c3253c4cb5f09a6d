// A small positive definite matrix H in each lane of a vector: its factors L D L', solves, and its inverse.
#pragma once

#include "simd.h"

namespace bmfast {

// The lower triangles, row by row, in memory that someone else owns. P is one vector or several.
template <class P>
struct TrianglesOf {
  P* entries;
  Index size;

  static constexpr Index room(Index rows) { return rows * (rows + 1) / 2; }
  P* row(Index j) const { return entries + room(j); }
  P& diagonal(Index j) const { return row(j)[j]; }

  // H + shift I = L D L', in place, with 1 / D on the diagonal. Pivots are kept from falling below `least`.
  void factorise(P shift, P least) const {
    for (Index j = 0; j < size; ++j) {
      P *own = row(j), pivot = own[j] + shift;
      for (Index k = 0; k < j; ++k) {
        P known = 0.0;
        for (Index l = 0; l < k; ++l) known = madd(own[l], row(k)[l], known);
        own[k] = own[k] - known;
      }
      for (Index k = 0; k < j; ++k) {
        const P scaled = own[k] * diagonal(k);
        pivot = pivot - scaled * own[k], own[k] = scaled;
      }
      own[j] = 1.0 / max(pivot, least);
    }
  }

  // The rest need the factors.

  // x = H^-1 x. Returns x' H^-1 x.
  P solve(P* x) const {
    P form = 0.0;
    for (Index j = 0; j < size; ++j) {
      P rest = x[j];
      for (Index k = 0; k < j; ++k) rest = rest - row(j)[k] * x[k];
      x[j] = rest;
    }
    for (Index j = 0; j < size; ++j) {
      form = madd(x[j] * x[j], diagonal(j), form);
      x[j] = x[j] * diagonal(j);
    }
    substitute_back(x);
    return form;
  }

  // x = L'^-1 x.
  void substitute_back(P* x) const {
    for (Index j = size - 1; j > 0; --j) {
      const P known = x[j];
      for (Index k = 0; k < j; ++k) x[k] = x[k] - row(j)[k] * known;
    }
  }

  // log det H. Eight pivots share a logarithm, so they must lie between 1e-38 and 1e38.
  P log_determinant() const {
    P total = 0.0;
    for (Index first = 0; first < size; first += 8) {
      P product = 1.0;
      for (Index j = first; j < std::min(first + 8, size); ++j) product = product * diagonal(j);
      total = total - log(product);
    }
    return total;
  }

  // Replaces the factors by H^-1 = N' D^-1 N, where N = L^-1.
  void invert() const {
    for (Index j = 0; j < size; ++j) {
      P* own = row(j);
      for (Index k = 0; k < j; ++k) {
        const P factor = own[k] = -own[k];
        for (Index l = 0; l < k; ++l) own[l] = madd(factor, row(k)[l], own[l]);
      }
    }
    for (Index j = 0; j < size; ++j) {
      P* own = row(j);
      for (Index k = j - 1; k >= 0; --k) {
        const P scaled = own[k] * own[j];
        for (Index l = 0; l <= k; ++l) row(k)[l] = madd(scaled, own[l], row(k)[l]);
        own[k] = scaled;
      }
    }
  }
};

using Triangles = TrianglesOf<Pack<double>>;

}  // namespace bmfast
