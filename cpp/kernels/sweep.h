// The two passes of an alternating sweep. Both stream the rows and only add into the columns' results, so a
// sweep is: update_rows, a direction for each column, column_curvature, a step for each column.
// Factors here are already padded to whole vectors.
#pragma once

#include <cmath>

#include "dense_layout.h"
#include "residual.h"

namespace bmfast {

// Entry c of row i is penalised by (lam[i] * shrunk[c] + ridge[i] * offset[c]) (u - centre[i, c])^2 / 2, and
// is held fixed where shrunk[c] and offset[c] are both 0. Its curvature is taken as profile[c] times the sum
// of the row's curvatures. Each row's loss has the further term u' gram u / 2, which is how a squared loss on
// every cell enters. A null `centre` or `gram` means 0.
template <class T>
struct RowModel {
  const T *lam, *ridge;
  const T *shrunk, *offset, *profile;
  T momentum;
  const T *centre = nullptr, *gram = nullptr;
};

// Products of a batch's rows with the symmetric matrix RowModel::gram.
template <class T>
class Gram {
 public:
  Gram(const T* gram, Index width)
      : square_(kBatchRows, gram ? width : 0), side_({gram, square_.cols(), width}), diagonal_(width) {
    for (Index c = 0; c < square_.cols(); ++c) diagonal_[c] = gram[c * width + c];
  }

  const T* diagonal() const { return diagonal_.data(); }

  // out += rows * gram
  void add_product(const Batch& batch, const T* rows, T* out) const {
    square_.gather(batch, rows, side_, out);
  }

 private:
  DenseLayout square_;
  Side<T> side_;
  Buffer<T> diagonal_;
};

struct RowTotals {
  double loss, penalty, decrement;
};

// The arithmetic on a batch's rows between its products. It is passed by value, since a vector store may
// alias anything that is read through a reference. Each array of cells has a spare vector at its end.
template <class T>
struct RowSteps {
  using P = Pack<T>;
  RowModel<T> model;  // from the batch's first row
  Index rows, width;
  const Index* first;  // each row's first cell

  P penalty(P lam, P ridge, Index c) const {
    return madd(lam, P::load(model.shrunk + c), ridge * P::load(model.offset + c));
  }

  // The vector `row`, which starts at the batch's k-th entry, less its centre.
  P centred(P row, Index k) const { return model.centre ? row - P::load(model.centre + k) : row; }

  // The sum of term(k), a vector that starts at cell k, over row i.
  template <class Term>
  T sum_over_row(Index i, Term term) const {
    P total = T(0);
    Index k = first[i];
    for (const Index last = first[i + 1] - kLanes<T>; k < last; k += kLanes<T>) total = total + term(k);
    return sum(total + select(first_lanes<T>(first[i + 1] - k), term(k), T(0)));
  }
};

// d = the preconditioned gradient, where g is the loss's. Along it, each row has a slope, and a
// curvature of the penalty.
template <class T>
[[gnu::noinline]] void row_directions(const RowSteps<T> steps, const T* mass, const T* gram_diagonal,
                                      const T* u, const T* g, T* d, T* slope_and_curvature) {
  using P = Pack<T>;
  const RowModel<T>& m = steps.model;
  for (Index i = 0, k = 0; i < steps.rows; ++i) {
    const P lam = m.lam[i], ridge = m.ridge[i], total = std::max(mass[i], T(0));
    P slope = T(0), curvature = T(0);
    for (Index c = 0; c < steps.width; c += kLanes<T>, k += kLanes<T>) {
      const P p = steps.penalty(lam, ridge, c);
      const P gradient = madd(p, steps.centred(P::load(u + k), k), P::load(g + k));
      const P free = P::load(m.shrunk + c) + P::load(m.offset + c);
      const P diagonal = free * madd(total, P::load(m.profile + c), p + P::load(gram_diagonal + c));
      const P step = select(T(0) < diagonal, gradient / diagonal, T(0));
      step.store(d + k);
      slope = madd(gradient, step, slope), curvature = madd(p * step, step, curvature);
    }
    store_sums(slope, curvature, slope, curvature, slope_and_curvature + 2 * i);
  }
}

// The line search along each row of d, whose products are t. Returns the decrement.
template <class T>
[[gnu::noinline]] T row_lengths(const RowSteps<T> steps, const T* slope_and_curvature, const T* h, const T* t,
                                T reach, T* length) {
  using P = Pack<T>;
  for (Index i = 0; i < steps.rows; ++i) {
    length[i] =
        h ? steps.sum_over_row(i, [=](Index k) { return P::load(h + k) * P::load(t + k) * P::load(t + k); })
          : steps.sum_over_row(i, [=](Index k) { return P::load(t + k) * P::load(t + k); });
  }
  T decrement = 0;
  for (Index i = 0; i < steps.rows; ++i) {
    const T slope = slope_and_curvature[2 * i], curvature = slope_and_curvature[2 * i + 1] + length[i];
    length[i] = curvature > 0 ? slope / curvature : 0;
    decrement += length[i] * slope;
    const Index count = steps.first[i + 1] - steps.first[i];
    if (std::isfinite(reach) && count > 0) {
      length[i] = std::min(length[i], reach / Values<T>(t + steps.first[i], count).abs().maxCoeff());
    }
  }
  return decrement;
}

// u -= length d and moved = x - length t, row by row. Returns the penalty. Meanwhile it fetches the next
// batch's rows of u and of `other`.
template <class T>
[[gnu::noinline]] T move_rows(const RowSteps<T> steps, const T* length, const T* d, const T* x, const T* t,
                              T* u, T* moved, const T* other) {
  using P = Pack<T>;
  const Index size = steps.rows * steps.width;
  P penalties = T(0);
  for (Index i = 0, k = 0; i < steps.rows; ++i) {
    const P lam = steps.model.lam[i], ridge = steps.model.ridge[i], back = -length[i];
    P penalty = T(0);
    for (Index c = 0; c < steps.width; c += kLanes<T>, k += kLanes<T>) {
      prefetch(u, size + k, 1), prefetch(other, size + k, 1);
      const P row = madd(back, P::load(d + k), P::load(u + k)), away = steps.centred(row, k);
      row.store(u + k);
      penalty = madd(steps.penalty(lam, ridge, c) * away, away, penalty);
    }
    penalties = penalties + penalty;
  }
  // A row's last vector runs on into the next row, which then overwrites it.
  for (Index i = 0; i < steps.rows; ++i) {
    const P back = -length[i];
    for (Index k = steps.first[i], end = steps.first[i + 1]; k < end; k += kLanes<T>) {
      madd(back, P::load(t + k), P::load(x + k)).store(moved + k);
    }
  }
  return sum(penalties) / 2;
}

// Moves each row of U on by momentum * (U - previous), then takes one diagonally preconditioned step with a
// line search. The new rows overwrite `previous`. At the new point, GtU = G' U; `mass` receives each row's
// sum of stepping curvatures and `kept`, if given, the curvatures themselves. GtU and the returned loss
// leave out the term in `gram`.
template <class T, class Layout>
RowTotals update_rows(const Layout& layout, const Data<T>& data, const RowModel<T>& model, Matrix<const T> U,
                      Matrix<T> previous, Matrix<const T> V, Matrix<T> GtU, T* mass, T* kept, int threads) {
  using P = Pack<T>;
  const Side<T> v = layout.side(V, threads);
  const bool quadratic = data.loss.quadratic();
  const T farthest = T(reach(data.loss));
  const Gram<T> gram(model.gram, v.width);
  const Needs needs = Needs::scattering(v.width, 2, with_observed(4, data));
  const Pass<T> pass(layout, needs, threads, [&](const Batch batch, Workspace<T>& work) {
    const Index width = v.width;
    Index first[kBatchRows + 1];
    T slope_and_curvature[2 * kBatchRows + 2], length[kBatchRows];
    for (Index i = 0; i <= batch.rows; ++i) first[i] = layout.start(batch.row + i) - batch.cell;
    RowSteps<T> steps{model, batch.rows, width, first};
    steps.model.lam += batch.row, steps.model.ridge += batch.row;
    if (model.centre) steps.model.centre += batch.row * width;

    const Data<T> observed = work.observed(4, batch, data);
    T *u = previous.row(batch.row), *g = work.zeroed(0, batch, width), *d = work.tile(1);
    T *x = work.array(0), *z = work.array(1), *t = work.array(2);
    T* h = quadratic && !observed.w ? nullptr : work.array(3);
    const T* now = U.row(batch.row);
    const P momentum = model.momentum;
    for (Index k = 0; k < batch.rows * width; k += kLanes<T>) {
      madd(momentum, P::load(now + k) - P::load(u + k), P::load(now + k)).store(u + k);
    }
    layout.products(batch, u, v, x);
    h ? evaluate<kFirst | kStepping>(observed, batch, x, {z, h}) : evaluate<kFirst>(observed, batch, x, {z});
    layout.gather(batch, z, v, g, data.streamed(data.y));
    if (model.gram) gram.add_product(batch, u, g);

    for (Index i = 0; i < batch.rows; ++i) {
      mass[batch.row + i] =
          h ? steps.sum_over_row(i, [h](Index k) { return P::load(h + k); }) : T(first[i + 1] - first[i]);
    }
    row_directions(steps, mass + batch.row, gram.diagonal(), u, g, d, slope_and_curvature);
    if (model.gram) {
      gram.add_product(batch, d, work.zeroed(0, batch, width));
      for (Index i = 0; i < batch.rows; ++i) {
        slope_and_curvature[2 * i + 1] += dot(width, d + i * width, g + i * width);
      }
    }
    layout.products(batch, d, v, t, kept);
    work.sums[2] += row_lengths(steps, slope_and_curvature, h, t, farthest, length);
    work.sums[1] += move_rows(steps, length, d, x, t, u, z, now);

    work.sums[0] += kept ? evaluate<kTotal | kFirst | kStepping>(observed, batch, z, {z, kept + batch.cell})
                         : evaluate<kTotal | kFirst>(observed, batch, z, {z});
    work.scatter(layout, batch, z, u, width, data.streamed(data.w));
  });
  pass.reduce(GtU, v.width);
  return {pass.sum(0), pass.sum(1), pass.sum(2)};
}

// Over a batch, each column's curvature += the sum of h t^2, mass += the sum of h, and longest >= every |t|.
template <class T, class Layout>
void add_column_sums(const Layout& layout, const Batch batch, const T* h, const T* t, T* curvature, T* mass,
                     T* longest) {
  using P = Pack<T>;
  const Index cols = layout.cols();
  if (!std::is_same_v<Layout, DenseLayout> || cols < kLanes<T>) {
    return layout.for_each_cell(batch, [=](Index k, Index j) {
      curvature[j] += h[k] * t[k] * t[k], mass[j] += h[k], longest[j] = std::max(longest[j], std::abs(t[k]));
    });
  }
  for (Index next = 0; next < cols; next += kLanes<T>) {
    // The last vector ends with the row, and leaves out the columns that it shares with the one before.
    const Index j = std::min(next, cols - kLanes<T>);
    P squares = T(0), masses = T(0), most = P::load(longest + j);
    for (Index k = j; k < batch.cells; k += cols) {
      const P weight = P::load(h + k), step = P::load(t + k);
      squares = madd(weight * step, step, squares), masses = masses + weight, most = max(most, abs(step));
    }
    const P shared = first_lanes<T>(next - j);
    (P::load(curvature + j) + select(shared, T(0), squares)).store(curvature + j);
    (P::load(mass + j) + select(shared, T(0), masses)).store(mass + j);
    most.store(longest + j);
  }
}

// With t = U D' and h the stepping curvatures at U V' (`kept`, if given), row 0 of `out` receives each
// column's sum of h t^2. For a loss that is not quadratic, row 1 receives its sum of h, and row 2 its largest
// |t|.
template <class T, class Layout>
void column_curvature(const Layout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                      Matrix<const T> D, const T* kept, Matrix<T> out, int threads) {
  const bool quadratic = data.loss.quadratic();
  const Side<T> d = layout.side(D, threads),
                v = quadratic || kept ? Side<T>(Matrix<const T>{}) : layout.side(V, threads);
  const Index cols = layout.cols();
  const Needs needs{d.width, 0, with_observed(2, data), 3};
  const Pass<T> pass(layout, needs, threads, [&](const Batch& batch, Workspace<T>& work) {
    const T* u = U.row(batch.row);
    const T* h = kept ? kept + batch.cell
                      : curvatures<kStepping>(layout, batch, work.observed(2, batch, data), u, v, work);
    T *t = work.array(1), *curvature = work.per_column.data(), *mass = curvature + cols,
      *longest = mass + cols;
    layout.products(batch, u, d, t, kept);
    if (!h) return layout.for_each_cell(batch, [=](Index k, Index j) { curvature[j] += t[k] * t[k]; });
    if (quadratic)
      return layout.for_each_cell(batch, [=](Index k, Index j) { curvature[j] += h[k] * t[k] * t[k]; });
    add_column_sums(layout, batch, h, t, curvature, mass, longest);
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
  const Side<T> v = data.loss.quadratic() || kept ? Side<T>(Matrix<const T>{}) : layout.side(V, threads),
                squares(V, threads);
  const Index width = squares.width;
  for (Index k = 0; k < V.rows * width; ++k) squares.rows[k] *= squares.rows[k];
  const Needs needs{width, 2, with_observed(1, data)};
  const Pass<T> pass(layout, needs, threads, [&](const Batch& batch, Workspace<T>& work) {
    const T* u = U.row(batch.row);
    const T* h = kept ? kept + batch.cell
                      : curvatures<kStepping>(layout, batch, work.observed(1, batch, data), u, v, work);
    if (!h) std::fill_n(work.array(0), batch.cells, T(1)), h = work.array(0);
    T *gathered = work.zeroed(0, batch, width), *total = work.tile(1);
    layout.gather(batch, h, squares, gathered, kept);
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
