// Passes over a table with gaps under a mixture of Gaussians: the E step, conditional moments, and draws.
#pragma once

#include <numeric>
#include <vector>

#include "conditioning.h"
#include "parallel.h"

namespace bmfast {

// A table's rows in order of their number of gaps, so that those which share a vector cost alike.
class MixturePass {
 public:
  static constexpr Index lanes = ConditionedRows::lanes;

  MixturePass(Matrix<const double> table, const Mixture& mixture, int threads)
      : table_(table),
        order_(table.rows),
        precisions_(mixture.means.rows * table.cols * ConditionedRows::stride_for(table.cols)) {
    const Index width = table.cols, components = mixture.means.rows;
    copy_rows(mixture.precisions.data, width, precisions_.data(), ConditionedRows::stride_for(width),
              components * width, width);
    std::vector<Index> counts(table.rows), starts(width + 2);
    Index most_gaps = 0;
    for (Index i = 0; i < table.rows; ++i) {
      counts[i] = std::count_if(table.row(i), table.row(i) + width, [](double x) { return std::isnan(x); });
      ++starts[counts[i] + 1], most_gaps = std::max(most_gaps, counts[i]);
    }
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    for (Index i = 0; i < table.rows; ++i) order_[starts[counts[i]]++] = i;
    const int count = count_parts(2.0 * table.rows * components * width * width, threads);
    workers_.reserve(count);
    for (int part = 0; part < count; ++part) workers_.emplace_back(mixture, precisions_.data(), most_gaps);
  }

  int parts() const { return static_cast<int>(workers_.size()); }

  // Calls body(part, conditioned, rows, used). The parts take vectors in turn, which evens out their cost.
  template <class Body>
  void run(Body&& body) {
    for_each_part(parts(), [&](int part) {
      for (Index first = part * lanes; first < table_.rows; first += parts() * lanes) {
        const Index used = std::min(lanes, table_.rows - first), *rows = order_.data() + first;
        workers_[part].condition(table_, rows, used);
        body(part, workers_[part], rows, used);
      }
    });
  }

 private:
  Matrix<const double> table_;
  std::vector<Index> order_;
  Buffer<double> precisions_;
  std::vector<ConditionedRows> workers_;
};

// The E step. With w a row's weight times its share in a component, and d its deviation from that
// component's mean, it adds w to `counts`, w E[d] to `sums` and w E[d d'] to `squares`. Returns the
// weighted sum of the rows' log densities.
inline double add_expectations(Matrix<const double> table, const double* weights, const Mixture& mixture,
                               double* counts, Matrix<double> sums, Matrix<double> squares, int threads) {
  using P = Pack<double>;
  constexpr Index lanes = kLanes<double>, kLineOfDoubles = 8;
  const Index width = table.cols, stride = ConditionedRows::stride_for(width), components = sums.rows;
  const Index room = (width + 2) * stride;  // the squares' lower triangle, then the sums, then the count
  MixturePass pass(table, mixture, threads);
  const Buffer<double> totals(pass.parts() * components * room), likelihoods(pass.parts() * kLineOfDoubles);

  pass.run([&](int part, ConditionedRows& conditioned, const Index* rows, Index used) {
    for (Index lane = 0; lane < used; ++lane) {
      likelihoods[part * kLineOfDoubles] += weights[rows[lane]] * conditioned.log_density(lane);
    }
    for (Index k = 0; k < components; ++k) {
      if (!conditioned.matters(k)) continue;
      double *total = &totals[(part * components + k) * room], w[lanes] = {};
      for (Index lane = 0; lane < used; ++lane) {
        w[lane] = weights[rows[lane]] * conditioned.share(k, lane);
        total[(width + 1) * stride] += w[lane];
      }
      const double* d = conditioned.deviation(k, 0);
      for (Index j = 0; j <= width; ++j) {
        P scaled[lanes];
        for (Index lane = 0; lane < lanes; ++lane) {
          scaled[lane] = j < width ? w[lane] * d[lane * stride + j] : w[lane];
        }
        for (Index first = 0; first < std::min(j + 1, width); first += lanes) {
          P entry = P::load(total + j * stride + first);
          for (Index lane = 0; lane < lanes; ++lane) {
            entry = madd(scaled[lane], P::load(d + lane * stride + first), entry);
          }
          entry.store(total + j * stride + first);
        }
      }
      const Triangles covariance = conditioned.factors(k);
      covariance.invert();
      for (Index lane = 0; lane < used; ++lane) {
        const Index* gaps = conditioned.gaps(lane);
        for (Index a = 0; a < conditioned.gap_count(lane); ++a) {
          double* to = total + gaps[a] * stride;
          for (Index b = 0; b <= a; ++b) {
            to[gaps[b]] += w[lane] * in_lane(covariance.row(a)[b], lane);
          }
        }
      }
    }
  });
  for (Index block = 0; block < pass.parts() * components; ++block) {
    const double* total = &totals[block * room];
    const Index k = block % components;
    counts[k] += total[(width + 1) * stride];
    for (Index a = 0; a < width; ++a) {
      sums.row(k)[a] += total[width * stride + a];
      for (Index b = 0; b < width; ++b) {
        squares.row(k)[a * width + b] += total[std::max(a, b) * stride + std::min(a, b)];
      }
    }
  }
  return std::accumulate(likelihoods.data(), likelihoods.data() + pass.parts() * kLineOfDoubles, 0.0);
}

// Each cell's mean and variance, given its row's observed cells.
inline void conditional_moments(Matrix<const double> table, const Mixture& mixture, Matrix<double> means,
                                Matrix<double> variances, int threads) {
  MixturePass(table, mixture, threads)
      .run([&](int, ConditionedRows& conditioned, const Index* rows, Index used) {
        double seen[ConditionedRows::lanes] = {};  // the shares so far, for West's running mean and variance
        for (Index lane = 0; lane < used; ++lane) {
          const double* cells = table.row(rows[lane]);
          std::transform(cells, cells + table.cols, means.row(rows[lane]),
                         [](double x) { return std::isnan(x) ? 0.0 : x; });
          std::fill_n(variances.row(rows[lane]), table.cols, 0.0);
        }
        for (Index k = 0; k < mixture.means.rows; ++k) {
          if (!conditioned.matters(k)) continue;
          const Triangles covariance = conditioned.factors(k);
          covariance.invert();
          for (Index lane = 0; lane < used; ++lane) {
            const double share = conditioned.share(k, lane);
            if (share <= ConditionedRows::kNegligible) continue;  // so that a row's neighbours do not matter
            const double step = share / (seen[lane] += share);
            double *mean = means.row(rows[lane]), *variance = variances.row(rows[lane]);
            for (Index a = 0; a < conditioned.gap_count(lane); ++a) {
              const Index j = conditioned.gaps(lane)[a];
              const double move = mixture.means.row(k)[j] + conditioned.deviation(k, lane)[j] - mean[j];
              const double own = in_lane(covariance.diagonal(a), lane);
              mean[j] += step * move;
              variance[j] += step * (own + (1 - step) * move * move - variance[j]);
            }
          }
        }
      });
}

// Draws the gaps. Row i takes the component in which the cumulative shares pass picks[i], from [0, 1).
// `drawn` comes with standard normal noise in the gaps, and leaves as the filled table.
inline void draw_gaps(Matrix<const double> table, const Mixture& mixture, const double* picks,
                      Matrix<double> drawn, int threads) {
  MixturePass(table, mixture, threads)
      .run([&](int, ConditionedRows& conditioned, const Index* rows, Index used) {
        for (Index lane = 0; lane < used; ++lane) {
          Index k = 0;
          for (double left = picks[rows[lane]]; k + 1 < mixture.means.rows; ++k) {
            if ((left -= conditioned.share(k, lane)) < 0) break;
          }
          // L'^-1 D^-1/2 noise has the covariance H^-1.
          const Triangles H = conditioned.factors(k);
          const Index count = conditioned.gap_count(lane), *gaps = conditioned.gaps(lane);
          Pack<double>* noise = conditioned.side();
          double* row = drawn.row(rows[lane]);
          for (Index a = 0; a < H.size; ++a) {
            noise[a] = a < count ? row[gaps[a]] * std::sqrt(in_lane(H.diagonal(a), lane)) : 0.0;
          }
          H.substitute_back(noise);
          std::copy_n(table.row(rows[lane]), table.cols, row);
          for (Index a = 0; a < count; ++a) {
            const Index j = gaps[a];
            row[j] = mixture.means.row(k)[j] + conditioned.deviation(k, lane)[j] + in_lane(noise[a], lane);
          }
        }
      });
}

}  // namespace bmfast
