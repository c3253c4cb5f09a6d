// The inverses of many small positive definite matrices, one in each lane of a vector.
#pragma once

#include <vector>

#include "parallel.h"
#include "triangles.h"

namespace bmfast {

// packed[:, i] is the lower triangle, row by row, of a positive semidefinite H of this size. Replaces it by
// that of (I + H)^-1, and sets log_determinants[i] to log det (I + H).
inline void invert_shifted(Matrix<double> packed, Index size, double* log_determinants, int threads) {
  using P = Pack<double>;
  constexpr Index lanes = kLanes<double>;
  const Index count = packed.cols, entries = packed.rows;
  const int parts = count_parts(1.0 * count * entries * size, threads);
  std::vector<P> scratch(parts * entries);

  for_each_range((count + lanes - 1) / lanes, parts, [&](int part, Index begin, Index end) {
    const Triangles H{scratch.data() + part * entries, size};
    for (Index first = begin * lanes; first < end * lanes; first += lanes) {
      const Index used = std::min(lanes, count - first);
      double spare[lanes] = {};
      const auto store = [&](P pack, double* to) {
        pack.store(spare);
        std::copy_n(spare, used, to + first);
      };
      for (Index e = 0; e < entries; ++e) {
        std::copy_n(packed.row(e) + first, used, spare);
        H.entries[e] = P::load(spare);
      }
      H.factorise(1.0, 1.0);
      store(H.log_determinant(), log_determinants);
      H.invert();
      for (Index e = 0; e < entries; ++e) store(H.entries[e], packed.row(e));
    }
  });
}

}  // namespace bmfast
