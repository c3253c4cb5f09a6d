// Many small positive semidefinite systems, one in each lane of a vector.
#pragma once

#include <vector>

#include "parallel.h"
#include "triangles.h"

namespace bmfast {

// System i has the matrix H whose lower triangle, row by row, is packed[:, i] + shared, and the right side
// targets[:, i]. Its solution x[:, i] takes the step (H + damping * mean(diag H) I)^-1 (targets - H x), so
// that it stays put along the directions that H leaves free. Returns the sum of step' (targets - H x).
inline double newton_steps(Matrix<const double> packed, const double* shared, Matrix<const double> targets,
                           double damping, Matrix<double> x, int threads) {
  using P = Pack<double>;
  constexpr Index lanes = kLanes<double>;
  const Index size = x.rows, count = x.cols, entries = packed.rows;
  const int parts = count_parts(count * entries * (size / 3.0 + 4), threads);
  const Index room = entries + 2 * size;
  std::vector<P> scratch(parts * room);
  std::vector<double> decrements(parts);

  for_each_range((count + lanes - 1) / lanes, parts, [&](int part, Index begin, Index end) {
    P *L = scratch.data() + part * room, *at = L + entries, *step = at + size, decrement = 0.0;
    const Triangles H{L, size};
    for (Index first = begin * lanes; first < end * lanes; first += lanes) {
      const Index used = std::min(lanes, count - first);
      double spare[lanes] = {};
      const auto load = [&](const double* from) {
        if (used == lanes) return P::load(from + first);
        std::copy_n(from + first, used, spare);
        return P::load(spare);
      };
      for (Index e = 0; e < entries; ++e) L[e] = load(packed.row(e)) + shared[e];
      P trace = 0.0;
      for (Index j = 0; j < size; ++j) {
        at[j] = load(x.row(j));
        step[j] = load(targets.row(j)) - H.diagonal(j) * at[j];
        trace = trace + H.diagonal(j);
        for (Index k = 0; k < j; ++k) {
          step[j] = step[j] - H.row(j)[k] * at[k], step[k] = step[k] - H.row(j)[k] * at[j];
        }
      }
      const P shift = select(P(0.0) < trace, (damping / size) * trace, 1.0);

      H.factorise(shift, shift);  // only rounding errors can take a pivot below the shift
      decrement = decrement + H.solve(step);
      for (Index j = 0; j < size; ++j) {
        (at[j] + step[j]).store(spare);
        std::copy_n(spare, used, x.row(j) + first);
      }
    }
    decrements[part] = sum(decrement);
  });
  double total = 0;
  for (const double decrement : decrements) total += decrement;
  return total;
}

}  // namespace bmfast
