"""The job: build the state's program, solve it, and judge the fit."""

import math
from typing import Any, Unpack

import numpy as np

from ..._engine import Settings, SolveOptions, extended, open_session, run, warn_unless_certified
from ._goodness import free_parameters, pearson, warn_if_reversed
from ._inputs import as_counts, as_least_squares
from ._misfits import Likelihood, Misfit
from ._problem import state_program
from ._result import Tomography


def tomography(
    counts: Any = None,
    *,
    expectations: Any = None,
    sigma: Any = None,
    **options: Unpack[SolveOptions],
) -> Tomography:
    """Find the quantum state that best explains Pauli measurements of up to 12 qubits, and prove it.

    The k-th character of a basis and of its outcomes belong to the same qubit. The leftmost is the most
    significant qubit, and outcome 0 means the eigenvalue +1.

    Parameters
    ----------
    counts : dict or DataFrame
        ``{basis: {outcome: count}}``, such as ``{"XZ": {"00": 48, "10": 52}}``, in all or some bases.
        Outcomes are text, and those never seen may be left out. Gives the maximum-likelihood state.
        A table has a row for each basis and a column for each outcome, or a basis, an outcome and a count
        on each row.
    expectations : dict or Series, optional
        In place of counts, ``{string: value}``, such as ``{"XI": 0.02, "ZZ": 0.97}``. Gives the least-squares
        state.
    sigma : float, dict or Series, optional
        The standard errors of the expectations.
    **options
        As for `solve`: tol, max_rank, solver, init, seed, threads, max_time, progress, callback.

    Returns
    -------
    Tomography

    Examples
    --------
    >>> import bmfast as bm
    >>> fit = bm.tomography({"X": {"0": 100}, "Y": {"0": 52, "1": 48}, "Z": {"0": 47, "1": 53}})
    >>> fit.certified, fit.rank, round(fit.fidelity([0.5**0.5, 0.5**0.5]), 2)
    (True, 1, 1.0)
    """
    if (counts is None) == (expectations is None):
        raise TypeError("Pass either counts or expectations.")
    if counts is not None and sigma is not None:
        raise TypeError("sigma applies only to expectations. The noise of counts follows from the counts.")
    misfit = as_least_squares(expectations, sigma) if counts is None else Likelihood(as_counts(counts))
    return fit_state(misfit, Settings.of(options), has_sigma=sigma is not None)


def fit_state(misfit: Misfit, settings: Settings, *, has_sigma: bool = False) -> Tomography:
    if settings.max_rank == 0:
        raise ValueError("max_rank must be at least 1: a state has trace 1.")
    program = state_program(misfit)
    with open_session(settings) as session:
        if isinstance(misfit, Likelihood) and misfit.mixing is None:
            warn_if_reversed(misfit.data)
        solution = run(
            program, session, session.plan(init=program.origin() if settings.init is None else settings.init)
        )
        measured = independent = len(misfit.observed)
        shots = likelihood = None
        chi_squared = 2 * solution.objective if has_sigma else math.nan
        if isinstance(misfit, Likelihood):
            data, probabilities = misfit.data, misfit.at(solution.U, solution.U).x
            measured, shots = len(data.masks), float(data.counts.sum())
            independent = measured * (misfit.shape[0] - 1)
            likelihood = -float(misfit.shares @ np.log(probabilities))
            chi_squared = pearson(data, probabilities)
    warn_unless_certified(solution, session)
    return extended(
        Tomography,
        solution,
        measured=measured,
        shots=shots,
        negative_log_likelihood=likelihood,
        chi_squared=chi_squared,
        degrees_of_freedom=max(0, independent - free_parameters(misfit.shape[0], solution.rank)),
    )
