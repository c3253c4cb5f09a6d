import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

SIZES = [(1, 1, 1), (0, 3, 2), (7, 2, 1), (13, 9, 3), (150, 21, 4)]


class Case:
    """A table and a mixture, with each row conditioned through the covariance, not the precision."""

    def __init__(self, count, width, components):
        rng = np.random.default_rng(0)
        roots = rng.normal(size=(components, width, 3 * width)) / np.sqrt(width)
        covariances = roots @ roots.mT
        self.means = 0.3 * rng.normal(size=(components, width))
        priors = rng.dirichlet(np.full(components, 5))
        self.table = rng.normal(size=(count, width))
        self.table[rng.random((count, width)) < np.linspace(1, 0, count)[:, None]] = np.nan
        self.mixture = (
            np.log(priors) - np.linalg.slogdet(covariances)[1] / 2,
            self.means,
            np.linalg.inv(covariances).reshape(components, -1),
        )
        self.filled = np.empty((count, components, width))
        self.spreads = np.empty((count, components, width, width))
        logs = np.empty((count, components))
        for i, k in np.ndindex(count, components):
            seen, S = ~np.isnan(self.table[i]), covariances[k]
            inverse, d = np.linalg.inv(S[seen][:, seen]), (self.table[i] - self.means[k])[seen]
            self.filled[i, k] = self.means[k] + S[:, seen] @ inverse @ d
            self.spreads[i, k] = S - S[:, seen] @ inverse @ S[seen]
            logs[i, k] = np.log(priors[k]) + (np.linalg.slogdet(inverse)[1] - d @ inverse @ d) / 2
        self.log_densities = special.logsumexp(logs, axis=1)
        self.shares = np.exp(logs - self.log_densities[:, None])


@pytest.fixture(scope="module", params=SIZES, ids=str)
def case(request):
    return Case(*request.param)


def test_expectations(kernels, threads, case):
    components, width = case.means.shape
    weights = np.linspace(0.5, 2, len(case.table))
    totals = np.ones(components), np.ones((components, width)), np.ones((components, width**2))
    likelihood = kernels.gaussians.add_expectations(case.table, *case.mixture, weights, *totals, threads)
    w, d = weights[:, None] * case.shares, case.filled - case.means
    squares = np.einsum("ik,ikab->kab", w, d[..., None] * d[..., None, :] + case.spreads)
    expected = w.sum(axis=0), np.einsum("ik,ika->ka", w, d), squares.reshape(components, -1)
    for total, added in zip(totals, expected, strict=True):
        assert_allclose(total, 1 + added, atol=1e-3)  # shares below a millionth may be left out
    assert likelihood == pytest.approx(weights @ case.log_densities)


def test_moments(kernels, threads, case):
    means, variances = np.empty((2, *case.table.shape))
    kernels.gaussians.conditional_moments(case.table, *case.mixture, means, variances, threads)
    expected = np.einsum("ik,ika->ia", case.shares, case.filled)
    squares = np.einsum("ikaa->ika", case.spreads) + (case.filled - expected[:, None]) ** 2
    assert_allclose(means, expected, atol=1e-4)
    assert_allclose(variances, np.einsum("ik,ika->ia", case.shares, squares), atol=1e-4)


def test_draws_have_the_picked_component_s_mean_and_covariance(kernels, threads, case):
    count, width = case.table.shape
    picks = np.random.default_rng(1).random(count)
    picked = np.arange(count), (case.shares.cumsum(axis=1) > picks[:, None]).argmax(axis=1)

    def drawn(noise):
        table = np.tile(noise, (count, 1))
        kernels.gaussians.draw_gaps(case.table, *case.mixture, picks, table, threads)
        return table

    centre = drawn(np.zeros(width))
    moves = np.stack([drawn(unit) - centre for unit in np.eye(width)], axis=-1)
    assert_allclose(centre, case.filled[picked], atol=1e-9)
    assert_allclose(moves @ moves.mT, case.spreads[picked], atol=1e-9)


@pytest.mark.parametrize(("size", "count"), [(1, 1), (3, 0), (5, 7), (17, 301)])
def test_inverses(kernels, threads, size, count):
    roots = np.random.default_rng(0).normal(size=(count, size, 3))
    H, lower = roots @ roots.mT, np.tril_indices(size)
    packed, logs = H[:, *lower].T.copy(), np.empty(count)
    kernels.gaussians.invert_shifted(packed, size, logs, threads)
    assert_allclose(packed.T, np.linalg.inv(H + np.eye(size))[:, *lower], atol=1e-12)
    assert_allclose(logs, np.linalg.slogdet(H + np.eye(size))[1])


def test_shapes_are_checked(kernels):
    case = Case(4, 3, 2)
    with pytest.raises(ValueError, match="variances has the wrong number of rows"):
        kernels.gaussians.conditional_moments(
            case.table, *case.mixture, np.empty((4, 3)), np.empty((3, 3)), 1
        )
    with pytest.raises(ValueError, match="means has the wrong number of columns"):
        kernels.gaussians.draw_gaps(np.empty((4, 2)), *case.mixture, np.zeros(4), np.empty((4, 2)), 1)
    with pytest.raises(ValueError, match="packed has the wrong number of rows"):
        kernels.gaussians.invert_shifted(np.zeros((5, 2)), 3, np.empty(2), 1)
