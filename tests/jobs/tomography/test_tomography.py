import copy
import math
import pickle

import numpy as np
import pytest
import scipy.linalg

import bmfast as bm
from pauli_reference import effect, measure, pauli, random_state, words

RHO = random_state(3, 2)
COUNTS = measure(RHO, 2000)


@pytest.fixture(scope="module")
def fit():
    return bm.tomography(COUNTS)


def test_fidelity_is_squared_and_purity_is_the_trace_of_the_square(fit):
    rho, other = fit.density_matrix(), random_state(3, 8, seed=5)
    root = scipy.linalg.sqrtm(other).astype(complex)
    expected = np.sqrt(np.linalg.eigvalsh(root @ rho @ root).clip(0)).sum() ** 2
    assert fit.fidelity(other) == pytest.approx(expected, abs=1e-6)
    psi = np.exp(1j * np.arange(8)) / 8**0.5
    assert fit.fidelity(psi) == pytest.approx(np.vdot(psi, rho @ psi).real)
    assert fit.fidelity(fit) == pytest.approx(1)
    assert fit.fidelity(RHO) > 0.98
    assert fit.purity == pytest.approx(np.trace(rho @ rho).real)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ([1, 0], r"3 qubits has shape \(8,\)"),
        (np.ones(8), "Normalise"),
        (np.full(8, np.nan), "finite"),
        (np.diag([2.0, -1, 0, 0, 0, 0, 0, 0]), "negative eigenvalue"),
    ],
)
def test_fidelity_refuses_what_is_not_a_state(fit, state, message):
    with pytest.raises(ValueError, match=message):
        fit.fidelity(state)


def test_the_goodness_of_fit_is_pearsons(fit):
    counts = np.array([list(row.values()) for row in COUNTS.values()])
    p = np.array(
        [[np.vdot(effect(b, o), fit.density_matrix()).real for o in row] for b, row in COUNTS.items()]
    )
    assert fit.chi_squared == pytest.approx(((counts - 2000 * p) ** 2 / (2000 * p)).sum())
    assert fit.negative_log_likelihood == pytest.approx(-np.average(np.log(p), weights=counts))
    assert 0.7 < fit.reduced_chi_squared < 1.3
    assert (fit.shots, fit.measured, fit.qubits) == (54_000, 27, 3)
    assert math.isnan(bm.tomography(measure(RHO, None)).reduced_chi_squared)


def test_expectations_have_a_goodness_of_fit_only_with_sigma():
    rng = np.random.default_rng(0)
    values = {s: np.trace(pauli(s) @ RHO) + 0.02 * rng.normal() * (s != "III") for s in words("IXYZ", 3)}
    assert 0.4 < bm.tomography(expectations=values, sigma=0.02).reduced_chi_squared < 2
    assert math.isnan(bm.tomography(expectations=values).reduced_chi_squared)


@pytest.mark.parametrize("shots", [200, None])
@pytest.mark.parametrize("ghz", [False, True])
def test_reversed_outcomes_are_exposed(recwarn, shots, ghz):
    rho = np.zeros((8, 8))
    rho[::7, ::7] = 0.5
    counts = measure(rho if ghz else RHO, shots)
    bm.tomography(counts)
    assert not recwarn
    with pytest.warns(UserWarning, match="bit order"):
        fit = bm.tomography(
            {basis: {bits[::-1]: n for bits, n in row.items()} for basis, row in counts.items()}
        )
    assert shots is None or fit.reduced_chi_squared > 5


def test_case_spacing_order_and_zeros_do_not_matter(fit):
    typed = {
        basis.lower(): {f"{bits[0]} {bits[1:]}": np.int64(n) for bits, n in reversed(row.items()) if n}
        for basis, row in reversed(COUNTS.items())
    }
    typed["XXX"], typed["ZZZ"] = {"000": 1}, {}
    typed["xxx"]["0 00"] -= 1
    before = copy.deepcopy(typed)
    np.testing.assert_array_equal(bm.tomography(typed).U, fit.U)
    assert typed == before


@pytest.mark.parametrize(
    ("data", "error", "message"),
    [
        ({"counts": {"XQ": {"00": 1}}}, ValueError, "basis 'XQ' has the unknown character 'Q'"),
        ({"counts": {"XI": {"00": 1}}}, ValueError, "unknown character 'I'"),
        ({"counts": {"XX": {"00": 1}, "X": {"0": 1}}}, ValueError, "basis 'X' has length 1"),
        ({"counts": {"": {"": 1}}}, ValueError, "length 0"),
        (
            {"counts": {"XX": {"1": 1, "001": 1}}},
            ValueError,
            "outcome '1' of basis 'XX' has length 1.*leading zeros",
        ),
        ({"counts": {"XX": {"0x3": 1}}}, ValueError, "unknown character 'x'"),
        ({"counts": {"XX": {3: 1}}}, TypeError, "outcome 3 of basis 'XX' is of type int"),
        ({"counts": {"XX": {"01": -2}}}, ValueError, r"'01' of basis 'XX' is negative \(-2\)"),
        ({"counts": {"XX": {"01": math.nan}}}, ValueError, "is nan"),
        ({"counts": {"XX": {"01": "3"}}}, TypeError, "must be a real number"),
        ({"counts": {"XX": {"01": 0}}}, ValueError, "no counts"),
        ({"counts": {"XX": {}}}, ValueError, "no counts"),
        ({"counts": {}}, ValueError, "no basis"),
        ({"counts": [1]}, TypeError, "must be a dict"),
        ({"counts": {"XX": 0.5}}, TypeError, "expectations="),
        ({"counts": {"Z" * 13: {"0" * 13: 1}}}, ValueError, "13 qubits.*at most 12"),
        ({"expectations": {"Z" * 500: 1}}, ValueError, "500 qubits"),
        ({"expectations": {"Z": 40}}, ValueError, "from -1 to 1"),
        ({"expectations": {"I": 0.5, "Z": 0}}, ValueError, "trace is 1"),
        ({"expectations": {"I": 1}}, ValueError, "is the identity's"),
        ({"expectations": {"z": 0.5, "Z": 0}}, ValueError, "given twice"),
        ({"expectations": {"Z": 0}, "sigma": 0}, ValueError, "sigma of 0"),
        ({"expectations": {"Z": 0}, "sigma": 1e-170}, ValueError, "sigma of 1e-170"),
        ({"expectations": {"Z": 0}, "sigma": {"X": 1}}, ValueError, "no value for 'Z'"),
        ({"counts": COUNTS, "sigma": 1}, TypeError, "sigma applies only to"),
        ({"counts": COUNTS, "max_rank": 0}, ValueError, "at least 1"),
        ({"counts": COUNTS, "init": np.zeros(8)}, ValueError, "is zero"),
        ({}, TypeError, "either"),
    ],
)
def test_bad_input_is_refused_by_name(data, error, message):
    with pytest.raises(error, match=message):
        bm.tomography(**data)


def test_a_result_saves_and_pickles(fit, tmp_path):
    fit.save(tmp_path / "state.bmfast")
    for copied in (bm.load(tmp_path / "state.bmfast"), pickle.loads(pickle.dumps(fit))):
        np.testing.assert_array_equal(copied.density_matrix(), fit.density_matrix())
        assert repr(copied) == repr(fit)
        assert copied.negative_log_likelihood == fit.negative_log_likelihood
