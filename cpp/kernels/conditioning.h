// Rows with gaps under a mixture of Gaussians, one row in each lane of a vector.
//
// Under a component with precision Q, let d be a row less the mean, with 0 in its gaps M, and H = Q[M, M].
// The gaps have the conditional mean -H^-1 (Q d)[M] about the component's, and the covariance H^-1. The
// observed cells have the squared distance d' Q d - (Q d)[M]' H^-1 (Q d)[M], and their covariance has the
// determinant det H / det Q.
#pragma once

#include <cmath>
#include <vector>

#include "triangles.h"

namespace bmfast {

inline double& in_lane(Pack<double>& pack, Index lane) { return reinterpret_cast<double*>(&pack)[lane]; }

struct Mixture {
  const double* log_heights;        // for each component, log(share) + log det(Q) / 2
  Matrix<const double> means;       // components x width
  Matrix<const double> precisions;  // components x width^2
};

// A vector's worth of rows, conditioned on their observed cells under every component.
class alignas(64) ConditionedRows {
 public:
  using P = Pack<double>;
  static constexpr Index lanes = kLanes<double>;
  // A component with less of a row than this is not worth its inverse.
  static constexpr double kNegligible = 1e-6;

  // Rows are padded with zeros to whole pairs of vectors.
  static Index stride_for(Index width) { return 2 * padded<double>((width + 1) / 2); }

  ConditionedRows(const Mixture& mixture, const double* padded_precisions, Index most_gaps)
      : mixture_(mixture),
        precisions_(padded_precisions),
        components_(mixture.means.rows),
        width_(mixture.means.cols),
        stride_(stride_for(width_)),
        most_gaps_(most_gaps),
        gaps_(lanes * width_),
        deviations_(components_ * lanes * stride_),
        products_(lanes * stride_),
        shares_(components_ * lanes),
        factors_(components_ * Triangles::room(most_gaps)),
        side_(most_gaps) {}

  // Lanes beyond `used` repeat the last row.
  void condition(Matrix<const double> table, const Index* rows, Index used) {
    size_ = 0;
    for (Index lane = 0; lane < lanes; ++lane) {
      cells_[lane] = table.row(rows[std::min(lane, used - 1)]);
      Index count = 0, *places = gaps_.data() + lane * width_;
      for (Index j = 0; j < width_; ++j) places[count] = j, count += std::isnan(cells_[lane][j]);
      counts_[lane] = count, size_ = std::max(size_, count);
    }
    for (Index k = 0; k < components_; ++k) condition_on(k);
    normalise_shares();
  }

  Index gap_count(Index lane) const { return counts_[lane]; }
  const Index* gaps(Index lane) const { return gaps_.data() + lane * width_; }
  // The probability that the row belongs to component k.
  double share(Index k, Index lane) const { return shares_[k * lanes + lane]; }
  // The row's log density, but for the powers of 2 pi.
  double log_density(Index lane) const { return log_densities_[lane]; }
  bool matters(Index k) const { return largest(P::load(&shares_[k * lanes])) > kNegligible; }
  // The row, with its conditional mean in the gaps, less the component's mean.
  double* deviation(Index k, Index lane) const { return &deviations_[(k * lanes + lane) * stride_]; }
  // The factors of H. In a lane with fewer gaps than another, the identity follows it.
  Triangles factors(Index k) { return {factors_.data() + k * Triangles::room(most_gaps_), size_}; }
  // Room for one right side of H.
  P* side() { return side_.data(); }

 private:
  void condition_on(Index k) {
    const double *mean = mixture_.means.row(k), *Q = precisions_ + k * width_ * stride_;
    for (Index lane = 0; lane < lanes; ++lane) {
      double* d = deviation(k, lane);
      for (Index j = 0; j < width_; ++j) d[j] = cells_[lane][j] - mean[j];
      for (Index a = 0; a < counts_[lane]; ++a) d[gaps(lane)[a]] = 0;
    }
    P distance = multiply(Q, deviation(k, 0));
    const Triangles H = factors(k);
    for (Index lane = 0; lane < lanes; ++lane) {
      const Index* places = gaps(lane);
      for (Index a = 0; a < counts_[lane]; ++a) {
        const double* from = Q + places[a] * stride_;
        for (Index b = 0; b <= a; ++b) in_lane(H.row(a)[b], lane) = from[places[b]];
        in_lane(side_[a], lane) = products_[lane * stride_ + places[a]];
      }
      for (Index a = counts_[lane]; a < size_; ++a) {
        for (Index b = 0; b <= a; ++b) in_lane(H.row(a)[b], lane) = a == b;
        in_lane(side_[a], lane) = 0;
      }
    }
    H.factorise(0.0, kLeastPivot);
    distance = distance - H.solve(side_.data());
    for (Index lane = 0; lane < lanes; ++lane) {
      double* d = deviation(k, lane);
      for (Index a = 0; a < counts_[lane]; ++a) d[gaps(lane)[a]] = -in_lane(side_[a], lane);
    }
    (mixture_.log_heights[k] - 0.5 * (distance + H.log_determinant())).store(&shares_[k * lanes]);
  }

  // products = d Q for each lane's row d. Returns d' Q d.
  P multiply(const double* Q, const double* d) {
    P forms[lanes];
    std::fill_n(forms, lanes, P(0.0));
    for (Index first = 0; first < stride_; first += 2 * lanes) {
      P left[lanes], right[lanes];
      for (Index lane = 0; lane < lanes; ++lane) left[lane] = right[lane] = 0.0;
      for (Index j = 0; j < width_; ++j) {
        const P a = P::load(Q + j * stride_ + first), b = P::load(Q + j * stride_ + first + lanes);
        for (Index lane = 0; lane < lanes; ++lane) {
          const P value = d[lane * stride_ + j];
          left[lane] = madd(value, a, left[lane]), right[lane] = madd(value, b, right[lane]);
        }
      }
      for (Index lane = 0; lane < lanes; ++lane) {
        const Index at = lane * stride_ + first;
        left[lane].store(&products_[at]), right[lane].store(&products_[at + lanes]);
        forms[lane] = madd(left[lane], P::load(d + at), forms[lane]);
        forms[lane] = madd(right[lane], P::load(d + at + lanes), forms[lane]);
      }
    }
    double totals[lanes];
    for (Index lane = 0; lane < lanes; ++lane) totals[lane] = sum(forms[lane]);
    return P::load(totals);
  }

  // From log densities to probabilities.
  void normalise_shares() {
    if (components_ == 1) {
      std::copy_n(shares_.data(), lanes, log_densities_);
      return P(1.0).store(shares_.data());
    }
    const auto at = [this](Index k) { return &shares_[k * lanes]; };
    P top = P::load(at(0)), total = 0.0;
    for (Index k = 1; k < components_; ++k) top = max(top, P::load(at(k)));
    for (Index k = 0; k < components_; ++k) {
      const P density = exp(max(P::load(at(k)) - top, kLeastLogShare));
      density.store(at(k)), total = total + density;
    }
    for (Index k = 0; k < components_; ++k) (P::load(at(k)) / total).store(at(k));
    (top + log(total)).store(log_densities_);
  }

  static constexpr double kLeastPivot = 1e-30;   // only rounding errors can take one lower
  static constexpr double kLeastLogShare = -60;  // keeps products clear of subnormal numbers, which are slow

  const Mixture& mixture_;
  const double* precisions_;
  Index components_, width_, stride_, most_gaps_;
  const double* cells_[lanes] = {};
  Index counts_[lanes] = {}, size_ = 0;
  double log_densities_[lanes] = {};
  std::vector<Index> gaps_;
  Buffer<double> deviations_, products_, shares_;
  std::vector<P> factors_, side_;
};

}  // namespace bmfast
