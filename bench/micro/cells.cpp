// The kernels on observed cells and on dense matrices, on one thread. The argument is the rank.
#include "kernels/column_steps.h"
#include "kernels/dense_layout.h"
#include "kernels/products.h"
#include "kernels/sweep.h"
#include "limits.h"

namespace bmfast::micro {
namespace {

// 20,000 x 2,000 with log-normal popularity, in random order.
struct Draws {
  static constexpr Index kRows = 20000, kCols = 2000, kCount = 500000;
  std::vector<SparseLayout::Column> rows = draw(kRows, 1), cols = draw(kCols, 1.2);

  static std::vector<SparseLayout::Column> draw(Index size, double sigma) {
    std::mt19937 generator(size);
    std::vector<double> popularity(size);
    for (auto& each : popularity) each = std::lognormal_distribution<double>(0, sigma)(generator);
    std::discrete_distribution<SparseLayout::Column> index(popularity.begin(), popularity.end());
    std::vector<SparseLayout::Column> drawn(kCount);
    for (auto& each : drawn) each = index(generator);
    return drawn;
  }

  SparseLayout sorted() const {
    std::vector<std::int32_t> order(kCount);
    return {kRows, kCols, kCount, rows.data(), cols.data(), order.data()};
  }
};

template <class Layout>
const Layout& example() {
  static const Layout layout = [] {
    if constexpr (std::is_same_v<Layout, SparseLayout>) return Draws().sorted();
    if constexpr (std::is_same_v<Layout, DenseLayout>) return DenseLayout(2000, 1000);
  }();
  return layout;
}

template <class T>
struct Block {
  std::vector<T> values;
  Matrix<const T> in;
  Matrix<T> out;

  Block(Index rows, Index cols, double low = -0.3, double high = 0.3)
      : values(random_values<T>(rows * cols, low, high)),
        in{values.data(), rows, cols},
        out{values.data(), rows, cols} {}
};

// The squared loss with weights, and arrays for any kernel's arguments.
template <class T, class Layout>
struct Setting {
  benchmark::State& state;
  const Layout& layout = example<Layout>();
  Index rank = state.range(0), rows = layout.rows(), cols = layout.cols();
  Block<T> y{layout.cells(), 1}, w{layout.cells(), 1, 0, 1}, per_row{2, rows, 1, 2};
  Block<T> U{rows, rank}, V{cols, rank}, left{rows, rank}, right{cols, rank};
  Data<T> data{{}, y.in.data, w.in.data};

  // A call makes `products` rank-sized products at each cell, streams `arrays` values for each cell, and
  // streams `factors` arrays of U's size.
  template <class Call>
  void run(int products, int arrays, int factors, Call&& call) {
    for (auto _ : state) {
      call();
      benchmark::ClobberMemory();
    }
    const double cells = layout.cells(), index = std::is_same_v<Layout, SparseLayout> ? 4 : 0;
    report_share<T>(state, cells * rank * products,
                    cells * index + (cells * arrays + rows * rank * factors) * sizeof(T));
  }
};

template <class Layout>
void Products(benchmark::State& state) {
  Setting<double, Layout> s{state};
  s.run(1, 1, 1, [&] { products(s.layout, s.U.in, s.V.in, s.y.out.data, 1); });
}

template <class Layout>
void Multiply(benchmark::State& state) {
  Setting<double, Layout> s{state};
  s.run(2, 1, 2, [&] { multiply(s.layout, s.y.in.data, s.U.in, s.V.in, s.left.out, s.right.out, 1); });
}

template <class Layout>
void GramProduct(benchmark::State& state) {
  Setting<double, Layout> s{state};
  s.run(2, 1, 0, [&] { gram_product(s.layout, s.y.in.data, s.per_row.in.data, s.V.in, s.right.out, 1); });
}

// On sparse cells this is fused_rows.h, and row_tiles.h at high ranks. On a dense matrix it is strips.h up to
// rank 32.
template <class Layout, class T = double>
void ValueGradient(benchmark::State& state) {
  Setting<T, Layout> s{state};
  s.run(3, 2, 2,
        [&] { value_gradient<T>(s.layout, s.data, s.U.in, s.V.in, s.left.out, s.right.out, nullptr, 1); });
}

// The two sparse kernels at the same ranks, to show where one overtakes the other.
template <auto Kernel>
void SparseSquares(benchmark::State& state) {
  Setting<double, SparseLayout> s{state};
  s.run(3, 2, 2, [&] { Kernel(s.layout, s.data, s.U.in, s.V.in, s.left.out, s.right.out, 1); });
}

template <class Layout>
void HessianVector(benchmark::State& state) {
  Setting<double, Layout> s{state};
  s.run(7, 2, 2, [&] {
    hessian_vector(s.layout, s.data, s.U.in, s.V.in, s.U.in, s.V.in, s.left.out, s.right.out, 1);
  });
}

template <class Layout>
void HessianForm(benchmark::State& state) {
  Setting<double, Layout> s{state};
  s.run(4, 2, 2, [&] {
    benchmark::DoNotOptimize(hessian_form(s.layout, s.data, s.U.in, s.V.in, s.left.in, s.right.in, 1));
  });
}

template <class Layout>
void Curvature(benchmark::State& state) {
  Setting<double, Layout> s{state};
  s.run(1, 1, 1, [&] {
    benchmark::DoNotOptimize(curvature(s.layout, s.data, s.U.in, s.V.in, s.left.in, s.right.in, 1));
  });
}

template <class Layout>
void HessianDiagonal(benchmark::State& state) {
  Setting<double, Layout> s{state};
  s.run(2, 1, 2, [&] { hessian_diagonal(s.layout, s.data, s.U.in, s.V.in, s.left.out, s.right.out, 1); });
}

template <class Layout>
void UpdateRows(benchmark::State& state) {
  Setting<float, Layout> s{state};
  const Block<float> ones(1, s.rank, 1, 1), mass(1, s.rows);
  const RowModel<float> model{s.per_row.in.row(0), s.per_row.in.row(1), ones.in.data,
                              ones.in.data,        ones.in.data,        0.5f};
  s.run(4, 2, 3, [&] {
    update_rows<float>(s.layout, s.data, model, s.U.in, s.left.out, s.V.in, s.right.out, mass.out.data,
                       nullptr, 1);
  });
}

template <class Layout>
void ColumnCurvature(benchmark::State& state) {
  Setting<float, Layout> s{state};
  const Block<float> sums(3, s.cols);
  s.run(1, 1, 1,
        [&] { column_curvature<float>(s.layout, s.data, s.U.in, s.V.in, s.right.in, nullptr, sums.out, 1); });
}

template <class Layout>
void TermCurvature(benchmark::State& state) {
  Setting<float, Layout> s{state};
  std::vector<double> sums(s.rank);
  s.run(1, 1, 1, [&] { term_curvature<float>(s.layout, s.data, s.U.in, s.V.in, nullptr, sums.data(), 1); });
}

// As in robust PCA: the log cosh loss, whose curvatures update_rows has kept.
void KeptColumnCurvature(benchmark::State& state) {
  Setting<float, DenseLayout> s{state};
  const Block<float> sums(3, s.cols);
  s.data.loss.kind = LossKind::kLogCosh;
  s.run(1, 1, 1, [&] {
    column_curvature<float>(s.layout, s.data, s.U.in, s.V.in, s.right.in, s.w.in.data, sums.out, 1);
  });
}

template <class T>
void LogCoshTerms(benchmark::State& state) {
  constexpr Index kCells = 4096, kMultiplyAdds = std::is_same_v<T, float> ? 18 : 48;  // in the two quotients
  const Block<T> x(1, kCells), y(1, kCells, -1, 1), first(1, kCells);
  for (auto _ : state) {
    benchmark::DoNotOptimize(evaluate<kTotal | kFirst, T>({LossKind::kLogCosh, 0.1}, kCells, x.in.data,
                                                          y.in.data, nullptr, {first.out.data}));
  }
  report_share<T>(state, kCells * kMultiplyAdds, 0);
}

void GramMatrix(benchmark::State& state) {
  const auto& layout = example<SparseLayout>();
  const Block<double> z(1, layout.cells()), scale(1, layout.rows()), gram(layout.cols(), layout.cols());
  for (auto _ : state) gram_matrix(layout, z.in.data, scale.in.data, gram.out, 1);
  double pairs = 0;
  for (Index i = 0; i < layout.rows(); ++i) pairs += std::pow(layout.start(i + 1) - layout.start(i), 2) / 2;
  report_share<double>(state, pairs, 12.0 * layout.cells() + 8.0 * gram.values.size());
}

void SortCells(benchmark::State& state) {
  const Draws draws;
  for (auto _ : state) benchmark::DoNotOptimize(draws.sorted());
  report_share<double>(state, 0, 16.0 * Draws::kCount);
}

void SubsetOfCells(benchmark::State& state) {
  const auto& layout = example<SparseLayout>();
  std::vector<std::uint8_t> keep;
  for (const float draw : random_values<float>(layout.cells(), 0, 1)) keep.push_back(draw < 0.9f);
  for (auto _ : state) benchmark::DoNotOptimize(SparseLayout(layout, keep.data(), 1));
  report_share<double>(state, 0, 9.0 * layout.cells());
}

void TallyColumns(benchmark::State& state) {
  const auto& layout = example<SparseLayout>();
  std::vector<Index> counts(layout.cols());
  for (auto _ : state) sort::tally(layout.columns(), layout.cells(), counts.data(), layout.cols(), 1);
  report_share<double>(state, 0, 4.0 * layout.cells());
}

// One thread's share of a scatter on wide data: it posts, groups and delivers every term.
void MailboxScatter(benchmark::State& state) {
  constexpr int kOwners = 64;
  Setting<float, SparseLayout> s{state};
  Mailbox<float> mailbox(s.layout, s.rank, kOwners);
  s.run(1, 1, 1, [&] {
    for (Index row = 0; row < s.rows;) {
      for (mailbox.clear(); row < s.rows && !mailbox.full();) {
        const Batch batch = s.layout.batch(row, s.rows, s.rank);
        mailbox.post(batch, s.y.in.data + batch.cell, s.U.in.row(row));
        row += batch.rows;
      }
      mailbox.group();
      for (int owner = 0; owner < kOwners; ++owner) mailbox.deliver(owner, s.right.out.data);
    }
  });
}

// On a triangle of 2,000 x 2,000, the product takes seven rank-sized products a cell, and the form four.
template <class T, bool Product>
void SymmetricHessian(benchmark::State& state) {
  constexpr Index kSize = 2000;
  const Index rank = state.range(0);
  const Block<T> y(kSize, kSize), w(kSize, kSize, 0, 1), U(kSize, rank), D(kSize, rank), out(kSize, rank);
  const Data<T> data{{}, y.in.data, w.in.data};
  for (auto _ : state) {
    if (Product) strips::symmetric_hessian_vector(data, U.in, D.in, out.out, 1);
    if (!Product) benchmark::DoNotOptimize(strips::symmetric_hessian_form(data, U.in, D.in, 1));
    benchmark::ClobberMemory();
  }
  const double cells = kSize * kSize / 2.0;
  report_share<T>(state, cells * rank * (Product ? 7 : 4), 2 * cells * sizeof(T));
}

// The gradient takes three.
template <class T>
void SymmetricGradient(benchmark::State& state) {
  constexpr Index kSize = 2000;
  const Index rank = state.range(0);
  const Block<T> y(kSize, kSize), w(kSize, kSize, 0, 1), U(kSize, rank), out(kSize, rank);
  const Data<T> data{{}, y.in.data, w.in.data};
  for (auto _ : state) {
    benchmark::DoNotOptimize(strips::value_gradient(data, U.in, U.in, out.out, out.out, 1, true));
  }
  const double cells = kSize * kSize / 2.0;
  report_share<T>(state, cells * rank * 3, 2 * cells * sizeof(T));
}

// The three steps of a sweep on the columns' factor, which stream eleven arrays of its size.
void ColumnSteps(benchmark::State& state) {
  const Index count = 10000, width = state.range(0);
  const Block<float> V(count, width), before(count, width), GtU(count, width), ahead(count, width);
  const Block<float> gradient(count, width), step(count, width), rows(3, count, 1, 2), cols(2, width, 1, 2);
  const float *per_row = rows.in.data, *per_column = cols.in.data;
  const column_steps::Model<float> model{per_row,    per_row,    per_row,    per_column,
                                         per_column, per_column, per_column, nullptr};
  for (auto _ : state) {
    column_steps::extrapolate(V.in, before.in.data, 0.5f, per_row, ahead.out.data, cols.out.row(1), 1);
    column_steps::directions(model, ahead.in, GtU.in.data, gradient.out.data, step.out.data, rows.out.row(1),
                             rows.out.row(2), 1);
    benchmark::DoNotOptimize(
        column_steps::move(V.in, ahead.in.data, gradient.in.data, per_row, step.out.data, 1));
  }
  report_share<float>(state, 0, 11.0 * count * width * sizeof(float));
}

void ranks(benchmark::internal::Benchmark* each) {
  each->Arg(8)->Arg(32)->Arg(128)->Unit(benchmark::kMillisecond);
}

#define BOTH_LAYOUTS(kernel)                     \
  BENCHMARK(kernel<SparseLayout>)->Apply(ranks); \
  BENCHMARK(kernel<DenseLayout>)->Apply(ranks)

BOTH_LAYOUTS(Products);
BOTH_LAYOUTS(Multiply);
BOTH_LAYOUTS(GramProduct);
BOTH_LAYOUTS(ValueGradient);
BENCHMARK(ValueGradient<SparseLayout, float>)->Apply(ranks);
BENCHMARK(ValueGradient<DenseLayout, float>)->Apply(ranks);
BENCHMARK(SparseSquares<fused_rows::value_gradient<double>>)->Apply(ranks);
BENCHMARK(SparseSquares<row_tiles::value_gradient<double>>)->Apply(ranks);
BOTH_LAYOUTS(HessianVector);
BOTH_LAYOUTS(HessianForm);
BOTH_LAYOUTS(Curvature);
BOTH_LAYOUTS(HessianDiagonal);
BOTH_LAYOUTS(UpdateRows);
BOTH_LAYOUTS(ColumnCurvature);
BOTH_LAYOUTS(TermCurvature);
BENCHMARK(KeptColumnCurvature)->Apply(ranks);
BENCHMARK(LogCoshTerms<float>);
BENCHMARK(LogCoshTerms<double>);
BENCHMARK(GramProduct<SparseLayout>)->Arg(1)->Unit(benchmark::kMillisecond);
BENCHMARK(GramMatrix)->Unit(benchmark::kMillisecond);
BENCHMARK(SortCells)->Unit(benchmark::kMillisecond);
BENCHMARK(SubsetOfCells)->Unit(benchmark::kMillisecond);
BENCHMARK(TallyColumns)->Unit(benchmark::kMillisecond);
BENCHMARK(MailboxScatter)->Apply(ranks);
BENCHMARK(ColumnSteps)->Apply(ranks);
BENCHMARK(SymmetricGradient<double>)->Arg(10)->Arg(32)->Unit(benchmark::kMillisecond);
BENCHMARK(SymmetricHessian<double, true>)->Arg(10)->Unit(benchmark::kMillisecond);
BENCHMARK(SymmetricHessian<double, false>)->Arg(10)->Unit(benchmark::kMillisecond);
BENCHMARK(SymmetricHessian<float, true>)->Arg(10)->Unit(benchmark::kMillisecond);
BENCHMARK(SymmetricHessian<float, false>)->Arg(10)->Unit(benchmark::kMillisecond);

}  // namespace
}  // namespace bmfast::micro
