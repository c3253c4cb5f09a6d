// f(U V') and its derivatives for a weighted loss on a layout's cells. U V' is never stored. G is the
// gradient of f, and H multiplies each cell by its weighted second derivative.
#pragma once

#include "fused_rows.h"
#include "pass.h"
#include "row_tiles.h"
#include "strips.h"

namespace bmfast {

// Returns f(U V'), with GV = G V and GtU = G' U, and z = G at the cells. Outputs may be absent.
template <class T, class Layout>
double value_gradient(const Layout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                      Matrix<T> GV, Matrix<T> GtU, T* z, int threads) {
  if constexpr (std::is_same_v<Layout, SparseLayout>) {
    if (GV && !z && row_tiles::suits(layout, data, V.cols, threads)) {
      return row_tiles::value_gradient(layout, data, U, V, GV, GtU, threads);
    }
    if (GV && !z && fused_rows::suits(layout, data, V.cols, threads)) {
      return fused_rows::value_gradient(layout, data, U, V, GV, GtU, threads);
    }
  } else if (GV && !z && strips::suits(data, V)) {
    return strips::value_gradient(data, U, V, GV, GtU, threads);
  }
  const Side<T> v = layout.side(V, threads);
  const int arrays = with_observed(1, data);
  const Needs needs = GV ? Needs::scattering(v.width, 2, arrays) : Needs{v.width, 2, arrays};
  const Pass<T> pass(layout, needs, threads, [&](const Batch& batch, Workspace<T>& work) {
    const T* u = work.rows(0, batch, U);
    T *x = work.array(0), *g = z ? z + batch.cell : x;
    layout.products(batch, u, v, x);
    work.sums[0] += evaluate<kTotal | kFirst>(work.observed(1, batch, data), batch, x, {g});
    if (!GV) return;
    layout.gather(batch, g, v, work.zeroed(1, batch, v.width), data.streamed(data.y));
    store_rows(work.tile(1), batch, GV);
    work.scatter(layout, batch, g, u, v.width, data.streamed(data.w));
  });
  if (GV) pass.reduce(GtU, v.width);
  return pass.sum(0);
}

// What the second-order kernels share: for a batch, arrays 0, 1 and 2 receive G, H and K = A V' + U B'.
template <class T, class Layout>
struct Tangent {
  const Layout& layout;
  const Data<T>& data;
  Matrix<const T> U, A;
  Side<T> v, b;

  int arrays() const { return with_observed(3, data); }

  std::array<const T*, 2> load(const Batch& batch, Workspace<T>& work) const {
    const T *u = work.rows(0, batch, U), *a = work.rows(1, batch, A);
    T *x = work.array(0), *k = work.array(2);
    layout.products(batch, a, v, k);
    layout.products(batch, u, b, x);
    for (Index cell = 0; cell < batch.cells; ++cell) k[cell] += x[cell];
    layout.products(batch, u, v, x);
    evaluate<kFirst | kSecond>(work.observed(3, batch, data), batch, x, {x, work.array(1)});
    return {u, a};
  }
};

// left = G B + H[K] V and right = G' A + H[K]' U, with K = A V' + U B'
template <class T, class Layout>
void hessian_vector(const Layout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                    Matrix<const T> A, Matrix<const T> B, Matrix<T> left, Matrix<T> right, int threads) {
  const Tangent<T, Layout> tangent{layout, data, U, A, layout.side(V, threads), layout.side(B, threads)};
  const Index width = tangent.v.width;
  const Pass<T> pass(layout, Needs::scattering(width, 3, tangent.arrays()), threads,
                     [&](const Batch& batch, Workspace<T>& work) {
                       const auto [u, a] = tangent.load(batch, work);
                       T *g = work.array(0), *h = work.array(1), *k = work.array(2),
                         *total = work.zeroed(2, batch, width);
                       for (Index cell = 0; cell < batch.cells; ++cell) k[cell] *= h[cell];
                       layout.gather(batch, g, tangent.b, total);
                       layout.gather(batch, k, tangent.v, total);
                       store_rows(total, batch, left);
                       work.scatter(layout, batch, g, a, width);
                       work.scatter(layout, batch, k, u, width);
                     });
  pass.reduce(right, width);
}

// 2 <G, A B'> + <K, H[K]>, with K = A V' + U B'
template <class T, class Layout>
double hessian_form(const Layout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                    Matrix<const T> A, Matrix<const T> B, int threads) {
  const Tangent<T, Layout> tangent{layout, data, U, A, layout.side(V, threads), layout.side(B, threads)};
  const auto body = [&](const Batch& batch, Workspace<T>& work) {
    const T* a = tangent.load(batch, work)[1];
    work.sums[0] += weighted_square(batch.cells, work.array(1), work.array(2));
    layout.products(batch, a, tangent.b, work.array(2));
    work.sums[0] += 2 * dot(batch.cells, work.array(0), work.array(2));
  };
  return Pass<T>(layout, {tangent.v.width, 3, tangent.arrays()}, threads, body).sum(0);
}

// The batch's weighted curvatures, in array 0 or as the weights themselves; null if they are all 1.
template <unsigned Which, class T, class Layout>
const T* curvatures(const Layout& layout, const Batch& batch, const Data<T>& observed, const T* u,
                    const Side<T>& v, Workspace<T>& work) {
  if (observed.loss.quadratic()) return observed.w;
  layout.products(batch, u, v, work.array(0));
  evaluate<Which>(observed, batch, work.array(0), {nullptr, work.array(0)});
  return work.array(0);
}

// <K, H[K]> for K = L R', of any rank
template <class T, class Layout>
double curvature(const Layout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                 Matrix<const T> L, Matrix<const T> R, int threads) {
  const Side<T> v = layout.side(V, threads), r = layout.side(R, threads);
  const auto body = [&](const Batch& batch, Workspace<T>& work) {
    const T* u = data.loss.quadratic() ? nullptr : work.rows(0, batch, U);
    const T* h = curvatures<kSecond>(layout, batch, work.observed(2, batch, data), u, v, work);
    layout.products(batch, work.rows(1, batch, L), r, work.array(1));
    work.sums[0] += weighted_square(batch.cells, h, work.array(1));
  };
  return Pass<T>(layout, {std::max(v.width, r.width), 2, with_observed(2, data)}, threads, body).sum(0);
}

// left = H (V o V) and right = H' (U o U): the diagonal of the Hessian in U and in V
template <class T, class Layout>
void hessian_diagonal(const Layout& layout, const Data<T>& data, Matrix<const T> U, Matrix<const T> V,
                      Matrix<T> left, Matrix<T> right, int threads) {
  const Side<T> v = layout.side(V, threads), squares(V, threads);
  const Index width = v.width;
  for (Index k = 0; k < V.rows * width; ++k) squares.rows[k] *= squares.rows[k];
  const Needs needs = Needs::scattering(width, 2, with_observed(1, data));
  const Pass<T> pass(layout, needs, threads, [&](const Batch& batch, Workspace<T>& work) {
    const T* u = work.rows(0, batch, U);
    const T* h = curvatures<kSecond>(layout, batch, work.observed(1, batch, data), u, v, work);
    if (!h) std::fill_n(work.array(0), batch.cells, T(1)), h = work.array(0);
    T* tile = work.zeroed(1, batch, width);
    layout.gather(batch, h, squares, tile);
    store_rows(tile, batch, left);
    for (Index k = 0; k < batch.rows * width; ++k) tile[k] = u[k] * u[k];
    work.scatter(layout, batch, h, tile, width);
  });
  pass.reduce(right, width);
}

}  // namespace bmfast
