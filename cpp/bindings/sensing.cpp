// The sensing operators, in the precision of their stored values.
#include <variant>

#include "bindings/loss_spec.h"
#include "kernels/hadamard.h"
#include "kernels/quantised.h"

namespace bmfast::binding {
namespace {

// From the tuple (loss, observed, weights, terms), any of which may be None.
template <class T>
sensing::Middle<T> middle_of(const py::tuple& parts, Index count, bool measures) {
  require(parts.size() == 4, "middle", "must have four parts");
  sensing::Middle<T> middle;
  if (!parts[0].is_none()) {
    require(measures, "a loss", "needs a point");
    middle.loss = loss_spec(parts[0]);
    middle.observed = vector<const T>(parts[1], "observed", count);
  }
  middle.weights = optional_vector<const T>(parts[2], "weights", count);
  if (measures) middle.terms = matrix<T>(parts[3], "terms", middle.observed ? 4 : 1, count);
  return middle;
}

template <class T, class Stored>
void dense_in(Arg rows, Arg x, const py::tuple& parts, Arg g, int threads) {
  const auto A = matrix<const Stored>(rows, "rows");
  const T* from = optional_vector<const T>(x, "x", A.cols);
  T* to = optional_vector<T>(g, "g", A.cols);
  const auto middle = middle_of<T>(parts, A.rows, from);
  py::gil_scoped_release release;
  sensing::dense(A, from, middle, to, threads);
}

// Rows in float32 also serve passes in float64.
void dense(Arg rows, Arg x, const py::tuple& parts, Arg g, int threads) {
  if (!py::array_t<float>::check_(rows)) return dense_in<double, double>(rows, x, parts, g, threads);
  in_precision_of(x.is_none() ? g : x,
                  [&](auto zero) { dense_in<decltype(zero), float>(rows, x, parts, g, threads); });
}

// The step between a pass's measurements, which are in the middle's terms already, and its adjoint.
void coefficients(const py::tuple& parts, Arg z) {
  in_precision_of(z, [&](auto zero) {
    auto* to = vector<decltype(zero)>(z, "z");
    const Index count = extent(z, 0);
    const auto middle = middle_of<decltype(zero)>(parts, count, true);
    py::gil_scoped_release release;
    middle.coefficients(0, count, to);
  });
}

template <class Word>
Matrix<Word> words_of(Arg words) {
  const auto view = matrix<Word>(words, "words");
  require(view.cols > 0 && view.cols % quantised::kWordsPerLine == 0, "words",
          "must have rows of whole cache lines");
  return view;
}

void quantise(Arg rows, Index side, Arg words, Arg scales, int threads) {
  in_precision_of(rows, [&](auto zero) {
    const auto to = words_of<quantised::Word>(words);
    const auto A = matrix<const decltype(zero)>(rows, "rows", to.rows);
    require(side == 0 || (0 < side && side <= A.cols && A.cols % side == 0 && A.cols / side == side), "side",
            "does not match the rows");
    require((side ? (A.cols + side) / 2 : A.cols) <= 2 * to.cols, "words", "has too few columns");
    double* each = vector<double>(scales, "scales", A.rows);
    py::gil_scoped_release release;
    quantised::pack(A, side, to, each, threads);
  });
}

void quantised_normal(Arg words, Arg x, Arg weights, Arg products, Arg g, int threads) {
  const auto Q = words_of<const quantised::Word>(words);
  const float *from = vector<const float>(x, "x", 2 * Q.cols),
              *each = vector<const float>(weights, "weights", Q.rows);
  float *measured = vector<float>(products, "products", Q.rows),
        *to = optional_vector<float>(g, "g", 2 * Q.cols);
  py::gil_scoped_release release;
  quantised::normal(Q, from, each, measured, to, threads);
}

// Compressed rows, copied and checked once, so that no pass has to check an index.
class Sparse {
 public:
  Sparse(Arg starts, Arg columns, Arg values, Index cols) : cols_(cols) {
    const Index* offsets = vector<const Index>(starts, "starts");
    starts_.assign(offsets, offsets + extent(starts, 0));
    require(!starts_.empty() && starts_[0] == 0 && std::is_sorted(starts_.begin(), starts_.end()), "starts",
            "must rise from 0");
    const Index stored = starts_.back();
    const auto* places = vector<const std::int32_t>(columns, "columns", stored);
    columns_.assign(places, places + stored);
    in_precision_of(values, [&](auto zero) {
      const auto* numbers = vector<const decltype(zero)>(values, "values", stored);
      values_.emplace<std::vector<decltype(zero)>>(numbers, numbers + stored);
    });
    for (Index place : columns_) require(0 <= place && place < cols, "columns", "has an entry out of range");
  }

  void sense(Arg x, const py::tuple& parts, Arg g, int threads) const {
    std::visit([&](const auto& values) { sense_with(values.data(), x, parts, g, threads); }, values_);
  }

 private:
  template <class T>
  void sense_with(const T* values, Arg x, const py::tuple& parts, Arg g, int threads) const {
    const sensing::CompressedRows<T> A{Index(starts_.size()) - 1, cols_, starts_.data(), columns_.data(),
                                       values};
    const T* from = optional_vector<const T>(x, "x", A.cols);
    T* to = optional_vector<T>(g, "g", A.cols);
    const auto middle = middle_of<T>(parts, A.rows, from);
    py::gil_scoped_release release;
    sensing::sparse(A, from, middle, to, threads);
  }

  Index cols_;
  std::vector<Index> starts_;
  std::vector<std::int32_t> columns_;
  std::variant<std::vector<double>, std::vector<float>> values_;
};

void rank_one(Arg left, Arg right, Arg L, Arg R, const py::tuple& parts, Arg first, Arg out, int threads) {
  in_precision_of(left, [&](auto zero) {
    using T = decltype(zero);
    const auto a = matrix<const T>(left, "left"), b = optional_matrix<const T>(right, "right", a.rows);
    const auto Lt = matrix<const T>(L, "L'", kAnySize, a.cols);
    const auto Rt = b ? matrix<const T>(R, "R'", Lt.rows, b.cols) : Lt;
    const T* slopes = optional_vector<const T>(first, "first", a.rows);
    T* to = optional_vector<T>(out, "out", (slopes ? Lt.rows / 2 : Lt.rows) * (a.cols + b.cols));
    const auto middle = middle_of<T>(parts, a.rows, true);
    py::gil_scoped_release release;
    sensing::rank_one(a, b, Lt, Rt, middle, slopes, to, threads);
  });
}

void subsampled(Arg signs, Arg chosen, Arg x, const py::tuple& parts, bool adjoint, Arg work, int threads) {
  in_precision_of(work, [&](auto zero) {
    using T = decltype(zero);
    sensing::Subsampled A{};
    A.signs = vector<const std::int8_t>(signs, "signs");
    A.chosen = vector<const Index>(chosen, "chosen");
    T* room = vector<T>(work, "work");
    A.rows = extent(chosen, 0), A.cols = extent(signs, 0), A.length = extent(work, 0);
    require(A.length >= std::max<Index>(A.cols, 1) && (A.length & (A.length - 1)) == 0, "work",
            "must have a power of two as its length, and hold the signs");
    for (Index k = 0; k < A.rows; ++k) {
      require(0 <= A.chosen[k] && A.chosen[k] < A.length, "chosen", "has an entry out of range");
    }
    const T* from = optional_vector<const T>(x, "x", A.cols);
    const auto middle = middle_of<T>(parts, A.rows, from);
    py::gil_scoped_release release;
    sensing::subsampled(A, from, middle, adjoint, room, threads);
  });
}

const Submodule sensing_module("sensing", [](py::module_& module) {
  module.def("dense", dense);
  module.def("coefficients", coefficients);
  module.def("quantise", quantise);
  module.def("quantised_normal", quantised_normal);
  module.def("rank_one", rank_one);
  module.def("subsampled", subsampled);
  py::class_<Sparse>(module, "Sparse", py::module_local())
      .def(py::init<Arg, Arg, Arg, Index>())
      .def("sense", &Sparse::sense);
});

}  // namespace
}  // namespace bmfast::binding
