// The median of each group of values.
#pragma once

#include "sort.h"

namespace bmfast {

// out[j] is the lower median of the values whose group is j, or 0 if there is none. counts[j] is their
// number.
inline void medians(const sort::Column* group_of, const double* values, Index count, double* out,
                    Index* counts, Index groups, int threads) {
  constexpr double kValueWork = 64;  // in multiply-adds
  sort::tally(group_of, count, counts, groups, threads);
  std::vector<Index> ends(groups);
  std::exclusive_scan(counts, counts + groups, ends.begin(), Index(0));
  const auto grouped = sort::uncleared<double>(count);
  for (Index k = 0; k < count; ++k) grouped[ends[group_of[k]]++] = values[k];

  std::fill_n(out, groups, 0.0);
  for_each_range(count, count_parts(kValueWork * count, threads), [&](int, Index begin, Index end) {
    // A part takes the groups whose last value lies in its range.
    Index j = std::upper_bound(ends.begin(), ends.end(), begin) - ends.begin();
    for (; j < groups && ends[j] <= end; ++j) {
      if (!counts[j]) continue;
      double *last = grouped.get() + ends[j], *middle = last - counts[j] / 2 - 1;
      std::nth_element(last - counts[j], middle, last);
      out[j] = *middle;
    }
  });
}

}  // namespace bmfast
