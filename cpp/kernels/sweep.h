// The two passes of an alternating sweep. Both stream the rows and only add into the columns' results, so a
// sweep is: update_rows, a direction for each column, column_curvature, a step for each column.
// Factors here are already padded to whole vectors.
#pragma once

#include <cmath>

#include "kernels/residual.h"

namespace bmfast {

// Entry c of row i is penalised by (lam[i] * shrunk[c] + ridge[i] * offset[c]) u^2 / 2, and is held fixed
// where shrunk[c] and offset[c] are both 0. Its curvature is taken as profile[c] times the sum of the row's
// curvatures.
template <class T>
struct RowModel {
  const T *lam, *ridge;
  const T *shrunk, *offset, *profile;
  T momentum;
};

struct RowTotals {
  double loss, penalty, decrement;
};

// Moves each row of U on by momentum * (U - previous), then takes one diagonally preconditioned step with a
// line search. The new rows overwrite `previous`. At the new point, GtU = G' U; `mass` receives each row's
// sum of stepping curvatures and `kept`, if given, the curvatures themselves.
template <class T, class Layout>
RowTotals update_rows(const Layout& layout, const Data<T>& data, const RowModel<T>& model, Matrix<const T> U,
                      Matrix<T> previous, Matrix<const T> V, Matrix<T> GtU, T* mass, T* kept, int threads) {
  using P = Pack<T>;
  const Side<T> v = layout.side(V);
  const Index width = v.width;
  const bool quadratic = data.loss.quadratic();
  const T farthest = T(reach(data.loss));
  const Needs needs{width, 2, with_observed(4, data), width};
  const Pass<T> pass(layout, needs, threads, [&](const Batch& batch, Workspace<T>& work) {
    const RowModel<T> m = model;
    const Data<T> observed = work.observed(4, batch, data);
    T *u = previous.row(batch.row), *g = work.zeroed(0, batch, width), *d = work.tile(1);
    T *x = work.array(0), *z = work.array(1), *t = work.array(2);
    const T *now = U.row(batch.row), *h = quadratic ? observed.w : work.array(3);
    const auto first = [&](Index i) { return layout.start(batch.row + i) - batch.cell; };
    const auto penalty = [&](Index i, Index c) {
      return madd(P(m.lam[batch.row + i]), P::load(m.shrunk + c),
                  m.ridge[batch.row + i] * P::load(m.offset + c));
    };

    for (Index k = 0; k < batch.rows * width; ++k) u[k] = now[k] + m.momentum * (now[k] - u[k]);
    layout.products(batch, u, v, x);
    quadratic ? evaluate<kFirst>(observed, batch, x, {z})
              : evaluate<kFirst | kStepping>(observed, batch, x, {z, work.array(3)});
    layout.gather(batch, z, v, g);

    for (Index i = 0; i < batch.rows; ++i) {
      const Index count = first(i + 1) - first(i);
      const P total = mass[batch.row + i] = h ? Values<T>(h + first(i), count).sum() : T(count);
      P slope = T(0), bend = T(0);
      for (Index c = 0, k = i * width; c < width; c += kLanes<T>, k += kLanes<T>) {
        const P p = penalty(i, c), gradient = madd(p, P::load(u + k), P::load(g + k));
        const P free = P::load(m.shrunk + c) + P::load(m.offset + c);
        const P diagonal = free * madd(total, P::load(m.profile + c), p);
        const P step = select(T(0) < diagonal, gradient / diagonal, T(0));
        step.store(d + k);
        slope = madd(gradient, step, slope), bend = madd(p * step, step, bend);
      }
      g[i * width] = sum(slope), g[i * width + 1] = sum(bend);  // the row's gradient is no longer needed
    }
    layout.products(batch, d, v, t);

    P penalties = T(0);
    T decrement = 0;
    for (Index i = 0; i < batch.rows; ++i) {
      const Index at = first(i), count = first(i + 1) - at;
      const T slope = g[i * width], bend = g[i * width + 1] + weighted_square(count, h ? h + at : h, t + at);
      T length = bend > 0 ? slope / bend : 0;
      decrement += length * slope;
      if (std::isfinite(farthest) && count > 0) {
        length = std::min(length, farthest / Values<T>(t + at, count).abs().maxCoeff());
      }
      for (Index k = at; k < at + count; ++k) x[k] -= length * t[k];
      for (Index c = 0, k = i * width; c < width; c += kLanes<T>, k += kLanes<T>) {
        const P moved = P::load(u + k) - length * P::load(d + k);
        moved.store(u + k);
        penalties = madd(penalty(i, c) * moved, moved, penalties);
      }
    }

    work.sums[0] += kept ? evaluate<kTotal | kFirst | kStepping>(observed, batch, x, {z, kept + batch.cell})
                         : evaluate<kTotal | kFirst>(observed, batch, x, {z});
    work.sums[1] += sum(penalties) / 2, work.sums[2] += decrement;
    layout.scatter(batch, z, u, width, work.per_column.data());
  });
  pass.reduce(GtU, width);
  return {pass.sum(0), pass.sum(1), pass.sum(2)};
}

// With t = U D' and h the stepping curvatures at U V' (`kept`, if given), row 0 of `out` receives each
// column's sum of h t^2. For a loss that is not quadratic, row 1 receives its sum of h, and row 2 its largest
// |t|.
template <class T, class Layout>
void column_curvature(const Layout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                      Matrix<const T> D, const T* kept, Matrix<T> out, int threads) {
  const bool quadratic = data.loss.quadratic();
  const Side<T> d = layout.side(D), v = layout.side(quadratic || kept ? D : V);
  const Index cols = layout.cols();
  const Needs needs{d.width, 0, with_observed(2, data), 3};
  const Pass<T> pass(layout, needs, threads, [&](const Batch& batch, Workspace<T>& work) {
    const T* u = U.row(batch.row);
    const T* h = kept ? kept + batch.cell
                      : curvatures<kStepping>(layout, batch, work.observed(2, batch, data), u, v, work);
    T *t = work.array(1), *bend = work.per_column.data(), *mass = bend + cols, *longest = mass + cols;
    layout.products(batch, u, d, t);
    if (!h) return layout.for_each_cell(batch, [=](Index k, Index j) { bend[j] += t[k] * t[k]; });
    layout.for_each_cell(batch, [=](Index k, Index j) { bend[j] += h[k] * t[k] * t[k]; });
    if (quadratic) return;
    layout.for_each_cell(batch, [=](Index k, Index j) { mass[j] += h[k]; });
    layout.for_each_cell(batch, [=](Index k, Index j) { longest[j] = std::max(longest[j], std::abs(t[k])); });
  });
  pass.reduce({out.data, 2, cols}, cols);
  pass.reduce({out.row(2), 1, cols}, cols, 2 * cols, [](T a, T b) { return std::max(a, b); });
}

// With h the stepping curvatures at U V' (`kept`, if given), out[c] is the sum of h u_c^2 v_c^2 over the
// cells: the second derivative along the c-th rank-one term.
template <class T, class Layout>
void term_curvature(const Layout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                    const T* kept, double* out, int threads) {
  using P = Pack<T>;
  const Side<T> v = data.loss.quadratic() || kept ? Side<T>(Matrix<const T>{}) : layout.side(V), squares(V);
  const Index width = squares.width;
  for (Index k = 0; k < V.rows * width; ++k) squares.rows[k] *= squares.rows[k];
  const Needs needs{width, 2, with_observed(1, data)};
  const Pass<T> pass(layout, needs, threads, [&](const Batch& batch, Workspace<T>& work) {
    const T* u = U.row(batch.row);
    const T* h = kept ? kept + batch.cell
                      : curvatures<kStepping>(layout, batch, work.observed(1, batch, data), u, v, work);
    if (!h) std::fill_n(work.array(0), batch.cells, T(1)), h = work.array(0);
    T *gathered = work.zeroed(0, batch, width), *total = work.tile(1);
    layout.gather(batch, h, squares, gathered);
    for (Index c = 0; c < width; c += kLanes<T>) {
      P more = T(0);
      for (Index k = c; k < batch.rows * width; k += width) {
        more = madd(P::load(u + k) * P::load(u + k), P::load(gathered + k), more);
      }
      (P::load(total + c) + more).store(total + c);
    }
  });
  pass.sum_tiles(1, width, out);
}

}  // namespace bmfast
