// What the sparse and the dense layout of cells have in common.
//
// A layout numbers its cells row by row, cuts its rows into batches that fit in cache, and offers three
// operations on a batch. With u a row of the batch and v a row of the other factor:
//
//   products   x_ij  = u_i . v_j
//   gather     out_i += sum_j z_ij v_j
//   scatter    out_j += sum_i z_ij u_i
//
// Each may be given an array with a value for each cell, such as the observations. It may then
// fetch the next batch's part of it from memory while it computes.
//
// Every kernel is written once in those terms. Callers make the rows the longer side: that factor then
// streams from memory once a pass, and only the shorter one is read and written at random.
#pragma once

#include "parallel.h"

namespace bmfast {

inline constexpr Index kBatchRows = 64;  // the most in any layout's batch

struct Batch {
  Index row, rows;    // the first row, and how many
  Index cell, cells;  // likewise
};

// A copy of the columns' factor, with each row padded to whole vectors.
template <class T>
struct Side {
  Index width;
  Buffer<T> rows;
  Buffer<T> panels;  // the dense layout's transposed copy
  Index depth = 1;   // of the panels, beyond which they are 0

  explicit Side(Matrix<const T> factor, int threads = 1)
      : width(padded<T>(factor.cols)), rows(factor.rows * width, factor.rows * width) {
    const int parts = count_parts(kEntryWork * factor.rows * width, threads);
    for_each_range(factor.rows, parts, [&](int, Index begin, Index end) {
      if (width > factor.cols) std::fill(&rows[begin * width], &rows[end * width], T(0));
      copy_rows(factor.row(begin), factor.cols, &rows[begin * width], width, end - begin, factor.cols);
    });
  }
};

}  // namespace bmfast
