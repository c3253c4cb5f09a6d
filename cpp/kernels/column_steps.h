// The arithmetic of a sweep on the columns' factor V, between the passes over the cells in sweep.h.
// Factors here are already padded to whole vectors.
#pragma once

#include <numeric>
#include <vector>

#include "parallel.h"

namespace bmfast::column_steps {

template <class T>
int parts_for(Matrix<T> V, int threads) {
  return count_parts(kEntryWork * V.rows * V.cols, threads);
}

// The total of body(j) over the rows of V.
template <class T, class Body>
double sum_over_rows(Matrix<T> V, int threads, Body body) {
  std::vector<double> totals(parts_for(V, threads));
  for_each_range(V.rows, int(totals.size()), [&](int part, Index begin, Index end) {
    const Body own = body;  // a vector store may alias anything that is read through a reference
    double total = 0;
    for (Index j = begin; j < end; ++j) total += own(j);
    totals[part] = total;
  });
  return std::accumulate(totals.begin(), totals.end(), 0.0);
}

// ahead = V + momentum (V - before), and profile[c] = the sum of mass[j] ahead[j, c]^2
template <class T>
void extrapolate(Matrix<const T> V, const T* before, T momentum, const T* mass, T* ahead, T* profile,
                 int threads) {
  using P = Pack<T>;
  const int parts = parts_for(V, threads);
  const Index stride = V.cols + 64 / sizeof(T);  // a cache line between parts
  const Buffer<T> sums(parts * stride);
  for_each_range(V.rows, parts, [=, all = sums.data()](int part, Index begin, Index end) {
    T* own = all + part * stride;
    for (Index j = begin, k = begin * V.cols; j < end; ++j) {
      for (Index c = 0; c < V.cols; c += kLanes<T>, k += kLanes<T>) {
        const P now = P::load(V.data + k), moved = madd(momentum, now - P::load(before + k), now);
        moved.store(ahead + k);
        madd(mass[j] * moved, moved, P::load(own + c)).store(own + c);
      }
    }
  });
  std::fill_n(profile, V.cols, T(0));
  for (int part = 0; part < parts; ++part) {
    for (Index c = 0; c < V.cols; ++c) profile[c] += sums[part * stride + c];
  }
}

// As in RowModel, entry c of row j is penalised by (lam[j] shrunk[c] + ridge[j] offset[c]) times
// (v - centre)^2 / 2, and is held fixed where shrunk[c] and offset[c] are both 0. Its curvature is mass[j]
// profile[c] + level[c].
template <class T>
struct Model {
  const T *lam, *ridge, *mass;
  const T *shrunk, *offset, *profile, *level;
  const T* centre;  // null means 0
};

// Writes the gradient, of which GtU is the loss's part, and the preconditioned gradient `step`. Along that,
// each row has a slope and a curvature of the penalty. Returns the penalty.
template <class T>
double directions(const Model<T> m, Matrix<const T> V, const T* GtU, T* gradient, T* step, T* slope,
                  T* curvature, int threads) {
  using P = Pack<T>;
  return sum_over_rows(V, threads, [=](Index j) {
    const P lam = m.lam[j], ridge = m.ridge[j], mass = m.mass[j];
    P slopes = T(0), curvatures = T(0), penalties = T(0);
    for (Index c = 0, k = j * V.cols; c < V.cols; c += kLanes<T>, k += kLanes<T>) {
      const P shrunk = P::load(m.shrunk + c), offset = P::load(m.offset + c),
              p = madd(lam, shrunk, ridge * offset);
      const P away = P::load(V.data + k) - (m.centre ? P::load(m.centre + k) : T(0));
      const P g = select(T(0) < shrunk + offset, madd(p, away, P::load(GtU + k)), T(0));
      const P diagonal = madd(mass, P::load(m.profile + c), p + P::load(m.level + c));
      const P d = select(T(0) < diagonal, g / diagonal, T(0));
      g.store(gradient + k), d.store(step + k);
      slopes = madd(g, d, slopes), curvatures = madd(p * d, d, curvatures),
      penalties = madd(p * away, away, penalties);
    }
    slope[j] = sum(slopes), curvature[j] = sum(curvatures);
    return sum(penalties) / 2;
  });
}

// step = ahead - length step, row by row: the new V. Returns <gradient, that - V>.
template <class T>
double move(Matrix<const T> V, const T* ahead, const T* gradient, const T* length, T* step, int threads) {
  using P = Pack<T>;
  return sum_over_rows(V, threads, [=](Index j) {
    P rise = T(0);
    for (Index k = j * V.cols; k < (j + 1) * V.cols; k += kLanes<T>) {
      const P moved = madd(-length[j], P::load(step + k), P::load(ahead + k));
      moved.store(step + k);
      rise = madd(P::load(gradient + k), moved - P::load(V.data + k), rise);
    }
    return sum(rise);
  });
}

}  // namespace bmfast::column_steps
