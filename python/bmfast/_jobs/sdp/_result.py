"""The result of `sdp`."""

import dataclasses
import math
from typing import Any, TypeVar

import numpy as np

from ..._checks import Array
from ..._engine import Round, Solution
from ..._memory import require_memory
from ..._plot._relaxation import draw
from ..._program import PSD
from ..._program._factors import principal_axes

Found = TypeVar("Found", bound=Solution)


@dataclasses.dataclass(kw_only=True, eq=False, repr=False)
class SDPSolution(Solution):
    """The solution of a semidefinite program. X is U U' within the blocks, and 0 outside them.

    Attributes
    ----------
    multipliers : ndarray
        The y that makes cost - sum of y[k] constraints[k] nearly PSD. It is at most 0 for an inequality.
        For a file, the y that makes sum of y[k] Fk - F0 so.
    infeasibility : float
        The largest violation as a share of its own constraint's size, or that of all together if it is more.
    trace_bound : float or None
        The least that was promised or that the constraints were found to imply.
    labels : ndarray or None
        The names of X's rows, if the matrices were DataFrames.
    blocks : tuple of int
    method : str
        "factored", "interior" or "splitting": the one that gave this answer.
    maximised : bool
        Whether the program came from an SDPA file, which maximises. Then `lower_bound` is -inf.
    upper_bound : float
        If maximised, no feasible matrix has a higher objective. Otherwise it is inf.
    """

    multipliers: Array
    infeasibility: float
    trace_bound: float | None
    blocks: tuple[int, ...]
    labels: Array | None = None
    method: str = "factored"
    maximised: bool = False
    upper_bound: float = math.inf

    def block(self, index: int = 0) -> Array:
        """One block of X: a dense matrix, or a vector for a diagonal block."""
        size, end = self.blocks[index], np.cumsum(np.abs(self.blocks))[index]
        rows = self.U[end - abs(size) : end]
        if size < 0:
            return np.einsum("ij,ij->i", rows.conj(), rows).real
        require_memory(
            rows.itemsize * size**2, f"A dense block of {size:,} rows", "Use the rows of U instead."
        )
        return rows @ rows.conj().T

    def plot(self) -> Any:
        bound = self.upper_bound if self.maximised else self.lower_bound
        objectives = [each.objective for each in self.history]
        return draw(self, f"{len(self.U):,} rows", objectives, bound, maximised=self.maximised)

    def summary(self) -> dict[str, Any]:
        figures = {name: value for name, value in super().summary().items() if name != "lam"}
        if self.maximised:
            names = ("upper_bound" if name == "lower_bound" else name for name in figures)
            figures = dict(zip(names, figures.values(), strict=True)) | {"upper_bound": self.upper_bound}
        return {**figures, "constraints": len(self.multipliers), "method": self.method}


def maximised_round(record: Round) -> Round:
    return record._replace(objective=0.0 - record.objective, lower_bound=-math.inf)


def as_maximised(fit: SDPSolution) -> SDPSolution:
    """The same result for the program that maximises minus the cost."""
    return dataclasses.replace(
        fit,
        objective=0.0 - fit.objective,
        lower_bound=-math.inf,
        upper_bound=0.0 - fit.lower_bound,
        multipliers=0.0 - fit.multipliers,
        history=tuple(map(maximised_round, fit.history)),
        maximised=True,
    )


def with_factor(fit: Found, factor: Array) -> Found:
    U, V, values = PSD(len(factor)).low_rank(principal_axes(factor))
    return dataclasses.replace(fit, U=U, V=V, singular_values=values, _factor=factor)
