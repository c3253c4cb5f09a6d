"""bmfast tomography"""

import dataclasses
import math
from typing import Any

import click
import numpy as np
import pandas as pd

from .. import _io
from .._engine import Settings
from .._jobs.tomography import Tomography
from .._jobs.tomography._inputs import listed_counts, listed_least_squares
from .._jobs.tomography._misfits import Likelihood, Misfit
from .._jobs.tomography._result import root_of
from .._jobs.tomography._tomography import fit_state
from . import _options
from ._messages import naming_lines
from ._outputs import Outputs
from ._summary import Summary

_NAMES = {
    "basis": ("basis", "bases", "setting", "pauli", "observable", "operator", "string"),
    "outcome": ("outcome", "outcomes", "bitstring", "bits"),
    "count": ("count", "counts", "frequency", "probability"),
    "value": ("expectation", "expectation value", "value", "mean"),
    "sigma": ("sigma", "error", "std", "stderr"),
}
_COUNTS, _EXPECTATIONS = ("basis", "outcome", "count"), ("basis", "value", "sigma")


@click.command("tomography")
@click.argument("file")
@_options.outputs("the density matrix: complex in .npy, or a table of row, column, real and imag")
@_options.path("--target", "A state vector or density matrix (.npy), for the fidelity.")
@_options.names("--columns", "The columns BASIS,OUTCOME,COUNT, or with --expectations STRING,VALUE[,SIGMA].")
@click.option("--expectations", is_flag=True, help="The file has expectation values, whatever its header.")
@_options.reading
@_options.solving
def command(
    file: str,
    outputs: Outputs,
    reading: _io.ReadOptions,
    solving: dict[str, Any],
    target: str | None,
    columns: tuple[str, ...],
    expectations: bool,
) -> None:
    """Find the state that best explains the measurements in FILE, and prove it.

    FILE has the columns basis, outcome and count, as in XZY,010,37, or pauli, expectation and perhaps sigma,
    as in XIY,-0.42. The k-th character of a basis and of its outcomes belong to the same qubit. The leftmost
    qubit is the most significant, and the outcome 0 means the eigenvalue +1.
    """
    outputs.check(file, target)
    known = tuple(name for names in _NAMES.values() for name in names)
    table = _io.read_table(file, dataclasses.replace(reading, names=known + columns))
    roles = _roles(table, columns, expectations)
    misfit = _misfit(table, roles)
    state = None if target is None else _target(target, misfit.qubits)
    if outputs.table is not None and not _io.holds_array(outputs.table):
        _io.check_table_path(outputs.table, (4**misfit.qubits, 4))
    fit = fit_state(misfit, Settings.of(solving), has_sigma="sigma" in roles)
    outputs.finish(fit, _summary(table, roles, fit, state), lambda path: _write(path, fit))


def _roles(table: _io.Table, columns: tuple[str, ...], expectations: bool) -> dict[str, int]:
    """The columns that were chosen, or those with the usual names, or else all of them in order."""
    named = {role: j for role, names in _NAMES.items() if (j := table.find(*names)) is not None}
    chosen = [table.position(name) for name in columns] or list(range(len(table.columns)))
    expectations |= len(chosen) == 2 or (
        not columns and "value" in named and not named.keys() & {"outcome", "count"}
    )
    wanted = _EXPECTATIONS if expectations else _COUNTS
    if not columns and all(role in named for role in wanted if role != "sigma"):
        return {role: named[role] for role in wanted if role in named}
    roles = dict(zip(wanted, chosen, strict=False))
    clash = not columns and any(roles.get(role) != j for role, j in named.items() if role != "value")
    if clash or not (2 if expectations else 3) <= len(set(chosen)) == len(chosen) <= 3:
        raise ValueError(
            f"{table.name} needs the columns basis, outcome and count, or pauli, expectation and perhaps "
            f"sigma. It has {', '.join(table.columns[:8])}. Name them in --columns."
        )
    return roles


def _misfit(table: _io.Table, roles: dict[str, int]) -> Misfit:
    positions, texts = list(roles.values()), 2 if "count" in roles else 1
    records = table.select(positions[:texts], positions[texts:], gaps=False)
    bases, values = records.labels[0], records.numbers[:, 0]
    with naming_lines(table.name, table):
        if "count" in roles:
            return Likelihood(
                listed_counts(list(bases.categories), bases.codes, records.labels[1].tolist(), values)
            )
        errors = records.numbers[:, 1] if "sigma" in roles else np.ones(len(values))
        return listed_least_squares(bases.tolist(), values, errors)


def _target(path: str, qubits: int) -> np.ndarray:
    """The target, checked before the solve."""
    source = _io.read(path)
    if not isinstance(source, _io.Array) or not isinstance(source.values, np.ndarray):
        raise ValueError(f"{source.name} must be a dense array, as numpy.save writes it.")
    try:
        root_of(source.values, qubits)
    except ValueError as error:
        raise ValueError(f"{source.name}: {error}") from None
    return source.values


def _write(path: str, fit: Tomography) -> None:
    rho = fit.density_matrix()
    if _io.holds_array(path):
        return _io.write_matrix(path, rho)
    names = [f"{k:0{fit.qubits}b}" for k in range(len(rho))]
    rows, cols = (
        pd.Categorical.from_codes(codes, names) for codes in np.divmod(np.arange(rho.size), len(rho))
    )
    _io.write_table(
        path, pd.DataFrame({"row": rows, "column": cols, "real": rho.real.ravel(), "imag": rho.imag.ravel()})
    )


def _summary(table: _io.Table, roles: dict[str, int], fit: Tomography, target: np.ndarray | None) -> Summary:
    form = ", ".join(f"{role} from {table.called(j)}" for role, j in roles.items())
    summary = Summary.of_file(table.name, table.form, form)
    summary.add("qubits", str(fit.qubits), qubits=fit.qubits)
    if fit.shots is None:
        summary.add(
            "data", f"{fit.measured:,} of {4**fit.qubits - 1:,} expectations", expectations=fit.measured
        )
    else:
        text = f"{fit.shots:,.10g} shots in {fit.measured:,} of {3**fit.qubits:,} bases"
        summary.add("data", text, shots=fit.shots, bases=fit.measured)
        likelihood = fit.negative_log_likelihood
        summary.add("-log likelihood", f"{likelihood:.8g} nats a shot", negative_log_likelihood=likelihood)
    goodness = fit.reduced_chi_squared
    summary.add(
        "goodness of fit",
        "cannot be told"
        if math.isnan(goodness)
        else f"{goodness:.3g} (reduced chi-squared; noise alone gives about 1)",
        reduced_chi_squared=goodness,
        chi_squared=fit.chi_squared,
        degrees_of_freedom=fit.degrees_of_freedom,
    )
    summary.add("rank", str(fit.rank), rank=fit.rank, eigenvalues=fit.singular_values)
    summary.add("purity", f"{fit.purity:.4f}", purity=fit.purity)
    if target is not None:
        fidelity = fit.fidelity(target)
        summary.add("fidelity", f"{fidelity:.4f}", fidelity=fidelity)
    summary.add_certificate(fit)
    return summary
