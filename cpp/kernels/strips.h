// The squared loss on a dense matrix at low rank, a few rows by a few vectors of columns at a time.
//
// DenseLayout pads the rank to whole vectors and passes the residuals through the L2 cache, and at low rank
// both cost as much as the arithmetic. Here vectors run along the columns, and the residuals never leave the
// registers. A symmetric problem, with V = U, visits only its lower triangle.
#pragma once

#include <cmath>

#include "pass.h"

namespace bmfast::strips {

// A block has 12 vectors, which leaves three registers for operands and one for a broadcast.
inline constexpr int kRows = 4, kVectors = 3, kBlock = kRows * kVectors;
template <class T>
inline constexpr Index kWidth = kVectors * kLanes<T>;

// The layout that Pass takes: bands of kRows rows, with the columns padded to whole strips.
template <class T>
struct Bands {
  Index height, length;
  bool triangle;

  Index cols() const { return rounded_up(length, kWidth<T>); }
  Index cells() const { return height * length / (triangle ? 2 : 1); }
  Index batch_rows(Index) const { return kRows; }
  Index batch_cells(Index) const { return 0; }
  Batch batch(Index row, Index end, Index) const {
    const Index count = std::min<Index>(kRows, end - row);
    return {row, count, row * length, count * length};
  }
  Index split(int part, int parts) const {
    const double share = double(part) / parts;
    return part == parts ? height : Index(height * (triangle ? std::sqrt(share) : share)) / kRows * kRows;
  }
};

// Where entry (j, c) of a factor lies when each `width` of its rows are transposed.
inline Index in_panels(Index j, Index c, Index rank, Index width) {
  return (j / width * rank + c) * width + j % width;
}

// A factor with a panel for each strip.
template <class T>
Buffer<T> panels(const Bands<T>& bands, Matrix<const T> factor) {
  Buffer<T> packed(bands.cols() * factor.cols);
  for (Index j = 0; j < factor.rows; ++j) {
    T* to = packed.data() + in_panels(j, 0, factor.cols, kWidth<T>);
    for (Index c = 0; c < factor.cols; ++c) to[c * kWidth<T>] = factor.row(j)[c];
  }
  return packed;
}

// A band's rows of a factor, transposed into `tile`.
template <class T>
const T* transposed(const Batch& band, Matrix<const T> factor, T* tile) {
  for (Index i = 0; i < kRows; ++i) {
    for (Index c = 0; c < factor.cols; ++c)
      tile[c * kRows + i] = i < band.rows ? factor.row(band.row + i)[c] : 0;
  }
  return tile;
}

// A block's observations or weights.
template <class T>
struct Window {
  const T* data;
  Index stride;

  Pack<T> operator[](int t) const {
    return Pack<T>::load(data + t / kVectors * stride + t % kVectors * kLanes<T>);
  }
  void fetch_ahead() const {
    constexpr Index kStripsAhead = 4;
    for (int i = 0; i < kRows; ++i) prefetch(data, i * stride + kStripsAhead * kWidth<T>, kWidth<T>);
  }
};

// Values at a block's cells. Every method is inlined and unrolled, so that they stay in registers.
template <class T>
struct Block {
  using P = Pack<T>;
  P z[kBlock];

  template <class Body>
  [[gnu::always_inline]] static void each(Body body) {
#pragma GCC unroll 12
    for (int t = 0; t < kBlock; ++t) body(t);
  }

  [[gnu::always_inline]] Block() {
    each([&](int t) { z[t] = T(0); });
  }

  // z = u v' - y
  [[gnu::always_inline]] Block(const T* u, const T* v, Index rank, Window<T> y) {
    each([&](int t) { z[t] = -y[t]; });
    y.fetch_ahead();
    add_products(u, v, rank);
  }

  // z += u v', for a transposed band u and a panel v
  [[gnu::always_inline]] void add_products(const T* u, const T* v, Index rank) {
    for (Index c = 0; c < rank; ++c, u += kRows, v += kWidth<T>) {
      each([&](int t) { z[t] = madd(P(u[t / kVectors]), P::load(v + t % kVectors * kLanes<T>), z[t]); });
    }
  }

  // z *= w. Returns the sum of w z^2 from before, by lanes.
  [[gnu::always_inline]] P weigh(Window<T> w) {
    P totals[2] = {T(0), T(0)};
    each([&](int t) {
      const P weighted = z[t] * w[t];
      totals[t % 2] = madd(weighted, z[t], totals[t % 2]), z[t] = weighted;
    });
    return totals[0] + totals[1];
  }

  // The panel out += u' z
  [[gnu::always_inline]] void scatter(const T* u, Index rank, T* out) const {
    for (Index c = 0; c < rank; ++c, u += kRows, out += kWidth<T>) {
      P total[kVectors];
      for (int k = 0; k < kVectors; ++k) total[k] = P::load(out + k * kLanes<T>);
      each([&](int t) { total[t % kVectors] = madd(P(u[t / kVectors]), z[t], total[t % kVectors]); });
      for (int k = 0; k < kVectors; ++k) total[k].store(out + k * kLanes<T>);
    }
  }

  // The transposed band out += v z', with a vector of partial sums for each entry
  [[gnu::always_inline]] void gather(const T* v, Index rank, T* out) const {
    for (Index c = 0; c < rank; ++c, v += kWidth<T>) {
      P own[kVectors];
      for (int k = 0; k < kVectors; ++k) own[k] = P::load(v + k * kLanes<T>);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i, out += kLanes<T>) {
        P total = P::load(out);
        for (int k = 0; k < kVectors; ++k) total = madd(z[i * kVectors + k], own[k], total);
        total.store(out);
      }
    }
  }
};

// Copies the block at column j, which an edge or the diagonal cuts, with no weight on the cells beyond. Cells
// on the diagonal get half of theirs, since each cell of the triangle stands for two.
template <class T>
[[gnu::noinline]] void copy_edge(const Bands<T>& bands, const Batch& band, const Data<T>& data, Index j, T* y,
                                 T* w) {
  std::fill_n(y, kRows * kWidth<T>, T(0)), std::fill_n(w, kRows * kWidth<T>, T(0));
  for (Index i = 0; i < band.rows; ++i, y += kWidth<T>, w += kWidth<T>) {
    const Index left = (bands.triangle ? band.row + i + 1 : bands.length) - j,
                cell = band.cell + i * bands.length + j;
    for (Index k = 0; k < std::min(left, kWidth<T>); ++k) {
      y[k] = data.y[cell + k];
      w[k] = (data.w ? data.w[cell + k] : 1) * T(bands.triangle && k == left - 1 ? 0.5 : 1);
    }
  }
}

// Returns the total of body(first column, y, w), a vector, over a band's blocks.
template <class T, class Body>
[[gnu::noinline, gnu::flatten]] double across(const Bands<T> bands, const Batch band, const Data<T> data,
                                              const Body body) {
  T ones[kWidth<T>], edge[2][kRows * kWidth<T>];
  std::fill_n(ones, kWidth<T>, T(1));
  const Index end = bands.triangle ? band.row + band.rows : bands.length;
  const Index uncut = band.rows < kRows ? 0 : bands.triangle ? band.row : end;
  double total = 0;
  for (Index j = 0; j < end; j += kWidth<T>) {
    Window<T> y{data.y + band.cell + j, bands.length};
    Window<T> w = data.w ? Window<T>{data.w + band.cell + j, bands.length} : Window<T>{ones, 0};
    if (j + kWidth<T> > uncut) {
      copy_edge(bands, band, data, j, edge[0], edge[1]);
      y = {edge[0], kWidth<T>}, w = {edge[1], kWidth<T>};
    }
    w.fetch_ahead();
    total += sum(body(j, y, w));
  }
  return total;
}

// Runs body(band, workspace, gathered), which gathers into `gathered` and scatters into the workspace's
// columns, and returns the total of its results. For a triangle, `right` is `left`, and gets both sums.
template <class T, class Body>
double spread(const Bands<T>& bands, Matrix<T> left, Matrix<T> right, int threads, Body&& body) {
  const Index rank = left.cols;
  const Pass<T> pass(
      bands, {rank, kLanes<T> + 2, 0, rank}, threads, [&](const Batch& band, Workspace<T>& work) {
        T* gathered = work.tile(2);
        std::fill_n(gathered, rank * kRows * kLanes<T>, T(0));
        work.sums[0] += body(band, work, gathered);
        for (Index i = 0; i < band.rows; ++i) {
          for (Index c = 0; c < rank; ++c) {
            left.row(band.row + i)[c] = sum(Pack<T>::load(gathered + (c * kRows + i) * kLanes<T>));
          }
        }
      });
  const Buffer<T> scattered(bands.cols() * rank);
  pass.reduce({scattered.data(), bands.cols(), rank}, rank);
  for (Index j = 0; j < right.rows; ++j) {
    const T* from = scattered.data() + in_panels(j, 0, rank, kWidth<T>);
    for (Index c = 0; c < rank; ++c)
      right.row(j)[c] = from[c * kWidth<T>] + (bands.triangle ? left.row(j)[c] : 0);
  }
  return pass.sum(0);
}

// Whether value_gradient below is faster than the general kernel: the panels must stay in cache, and most
// blocks be whole.
template <class T>
bool suits(const Data<T>& data, Matrix<const T> V) {
  constexpr Index kHighestRank = 32, kFewestStrips = 8, kMostBytes = 1 << 20;
  return data.plain_squares() && V.cols <= kHighestRank && V.rows >= kFewestStrips * kWidth<T> &&
         V.rows * V.cols * Index(sizeof(T)) <= kMostBytes;
}

// Returns f(U V'), with GV = G V and GtU = G' U. With `symmetric`, it reads one triangle: V must be U, and
// GtU be GV.
template <class T>
double value_gradient(const Data<T>& data, Matrix<const T> U, Matrix<const T> V, Matrix<T> GV, Matrix<T> GtU,
                      int threads, bool symmetric = false) {
  const Bands<T> bands{U.rows, V.rows, symmetric};
  const Buffer<T> panels_v = panels(bands, V);
  const auto body = [&](const Batch& band, Workspace<T>& work, T* gathered) {
    const T *u = transposed(band, U, work.tile(0)), *v = panels_v.data();
    T* out = work.per_column.data();
    return across(bands, band, data, [=, rank = U.cols](Index j, Window<T> y, Window<T> w) {
      Block<T> g(u, v + j * rank, rank, y);
      const Pack<T> squares = g.weigh(w);
      g.scatter(u, rank, out + j * rank), g.gather(v + j * rank, rank, gathered);
      return squares;
    });
  };
  return spread(bands, GV, GtU, threads, body) / (symmetric ? 1 : 2);
}

// out = G D + H[K] U with K = D U' + U D', for symmetric data
template <class T>
void symmetric_hessian_vector(const Data<T>& data, Matrix<const T> U, Matrix<const T> D, Matrix<T> out,
                              int threads) {
  const Bands<T> bands{U.rows, U.rows, true};
  const Buffer<T> panels_u = panels(bands, U), panels_d = panels(bands, D);
  spread(bands, out, out, threads, [&](const Batch& band, Workspace<T>& work, T* gathered) {
    const T *u = transposed(band, U, work.tile(0)), *d = transposed(band, D, work.tile(1));
    const T *v = panels_u.data(), *b = panels_d.data();
    T* scattered = work.per_column.data();
    return across(bands, band, data, [=, rank = U.cols](Index j, Window<T> y, Window<T> w) {
      const Index at = j * rank;
      Block<T> g(u, v + at, rank, y);
      g.weigh(w);
      g.scatter(d, rank, scattered + at), g.gather(b + at, rank, gathered);
      Block<T> k;
      k.add_products(d, v + at, rank), k.add_products(u, b + at, rank);
      k.weigh(w);
      k.scatter(u, rank, scattered + at), k.gather(v + at, rank, gathered);
      return Pack<T>(T(0));
    });
  });
}

// 2 <G, D D'> + <K, H[K]> with K = D U' + U D', for symmetric data
template <class T>
double symmetric_hessian_form(const Data<T>& data, Matrix<const T> U, Matrix<const T> D, int threads) {
  const Bands<T> bands{U.rows, U.rows, true};
  const Buffer<T> panels_u = panels(bands, U), panels_d = panels(bands, D);
  const Pass<T> pass(bands, {U.cols, 2, 1}, threads, [&](const Batch& band, Workspace<T>& work) {
    const T *u = transposed(band, U, work.tile(0)), *d = transposed(band, D, work.tile(1));
    const T *v = panels_u.data(), *b = panels_d.data();
    work.sums[0] += across(bands, band, data, [=, rank = U.cols](Index j, Window<T> y, Window<T> w) {
      const Index at = j * rank;
      T kept[kRows * kWidth<T>];  // G, for which there are no registers
      Block<T> g(u, v + at, rank, y);
      g.each([&](int t) { (g.z[t] * w[t]).store(kept + t * kLanes<T>); });
      Block<T> square;
      square.add_products(d, b + at, rank);
      Pack<T> totals[2] = {T(0), T(0)};
      g.each([&](int t) { totals[t % 2] = madd(square.z[t], Window<T>{kept, kWidth<T>}[t], totals[t % 2]); });
      const Pack<T> paired = totals[0] + totals[1];
      Block<T> k;
      k.add_products(d, v + at, rank), k.add_products(u, b + at, rank);
      return madd(T(2), paired, k.weigh(w));
    });
  });
  return 2 * pass.sum(0);
}

}  // namespace bmfast::strips
