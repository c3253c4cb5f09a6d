"""A problem's factored objective as a PyTorch function, with its derivatives from bmfast's kernels."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch

from .._checks import Array
from .._native import thread_count, using_threads
from .._program import Point, Problem, Program
from .._program._backends import refuse_constraints, users_type
from .._program._problems import program_of

__all__ = ["as_function"]


def as_function(problem: Problem) -> Callable[[torch.Tensor], torch.Tensor]:
    """The factored objective, as a function of a factor tensor that autograd can differentiate twice.

    Parameters
    ----------
    problem : PSDProblem or NuclearProblem
        The factor of a nuclear problem is U stacked on V, as from `torch.cat([U, V])`.

    Returns
    -------
    callable
        It takes a CPU tensor of the objective's `dtype`, or of its complex type if X is complex, and returns
        a real scalar tensor. A contiguous tensor is read in place. The kernels use at most
        `torch.get_num_threads()` threads.

    Examples
    --------
    >>> import torch, bmfast as bm
    >>> problem = bm.PSDProblem(bm.Objective(bm.operators.Identity((2, 2)), [[4.0, 2.0], [2.0, 1.0]]))
    >>> U = torch.ones(2, 1, dtype=torch.float64, requires_grad=True)
    >>> as_function(problem)(U).backward()
    >>> U.grad.flatten().tolist()
    [-8.0, -2.0]
    """
    program = program_of(problem)
    refuse_constraints(program)
    return partial(_objective, program)


def _objective(program: Program, factor: torch.Tensor) -> torch.Tensor:
    _check(program, factor)
    return _Value.apply(factor, _Shared(program))


def _check(program: Program, factor: Any) -> None:
    name, sides = users_type(program).name, program.variable
    if not isinstance(factor, torch.Tensor):
        raise TypeError(
            f"The factor must be one tensor, such as torch.cat([U, V]), not {type(factor).__name__}."
        )
    if factor.dtype != getattr(torch, name):
        raise TypeError(
            f"The factor is {factor.dtype}, but the objective is {name}. Convert the tensor, or give the"
            " Objective that dtype."
        )
    if factor.device.type != "cpu":
        raise ValueError(f"The factor is on {factor.device}, but bmfast runs on the CPU. Pass factor.cpu().")
    if factor.ndim != 2 or len(factor) != sides.size or factor.shape[1] < sides.extra_columns:
        raise ValueError(f"The factor must have shape ({sides.size}, rank), not {tuple(factor.shape)}.")


class _Shared:
    """The one evaluation that a value and all its derivatives come from."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._point: Point | None = None
        self._factor = np.empty(0)

    def at(self, factor: torch.Tensor) -> Point:
        """Hooks can make the saved tensor a copy, and let the original change. It is then evaluated again."""
        array = _array(factor)
        if self._point is None or not (
            np.may_share_memory(array, self._factor) or np.array_equal(array, self._factor)
        ):
            self._point, self._factor = self.program.at(array), array
        return self._point


def _array(tensor: torch.Tensor) -> Array:
    return np.require(tensor.numpy(force=True), requirements=["C", "A"])


def _on_torchs_threads() -> Any:
    return using_threads(min(torch.get_num_threads(), thread_count()))


class _AtFactor(torch.autograd.Function):
    """Its first argument is the factor, and its last the shared evaluation.

    Saving the factor makes autograd refuse one that has since been changed in place.
    """

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        ctx.save_for_backward(inputs[0])
        ctx.shared = inputs[-1]


class _Value(_AtFactor):
    @staticmethod
    def forward(factor: torch.Tensor, shared: _Shared) -> torch.Tensor:
        with _on_torchs_threads():
            return torch.tensor(shared.at(factor).value, dtype=factor.dtype.to_real())

    @staticmethod
    def backward(ctx: Any, weight: torch.Tensor) -> tuple[torch.Tensor, None]:
        return weight * _Gradient.apply(*ctx.saved_tensors, ctx.shared), None


class _Gradient(_AtFactor):
    @staticmethod
    def forward(factor: torch.Tensor, shared: _Shared) -> torch.Tensor:
        with _on_torchs_threads():
            return torch.from_numpy(shared.at(factor).gradient).to(factor.dtype)

    @staticmethod
    def backward(ctx: Any, direction: torch.Tensor) -> tuple[torch.Tensor, None]:
        return _HessianProduct.apply(
            _NoThirdDerivative.apply(*ctx.saved_tensors, ctx.shared), direction, ctx.shared
        ), None


class _HessianProduct(_AtFactor):
    """It is linear in the direction, and `torch.autograd.functional.hvp` differentiates it in that."""

    @staticmethod
    def forward(factor: torch.Tensor, direction: torch.Tensor, shared: _Shared) -> torch.Tensor:
        with _on_torchs_threads():
            return torch.from_numpy(shared.at(factor).hessian_vector(_array(direction))).to(factor.dtype)

    @staticmethod
    def backward(ctx: Any, direction: torch.Tensor) -> tuple[None, torch.Tensor, None]:
        return None, _HessianProduct.apply(*ctx.saved_tensors, direction, ctx.shared), None


class _NoThirdDerivative(_AtFactor):
    """The identity. Autograd reaches it only for a derivative that would otherwise come out as 0."""

    @staticmethod
    def forward(factor: torch.Tensor, shared: _Shared) -> torch.Tensor:
        return factor.view_as(factor)

    @staticmethod
    def backward(ctx: Any, weight: torch.Tensor) -> None:
        raise NotImplementedError("A bmfast objective has first and second derivatives, but no third.")
