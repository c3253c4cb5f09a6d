"""A problem's factored objective, in the forms that other optimisers take."""

from typing import Any

import numpy as np

from .._checks import Array
from ._multipliers import Multipliers
from ._program import Point, Program
from ._starts import as_factor

_HESSIAN_METHODS = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")


def in_precision(program: Program, W: Array) -> Array:
    """A factor or a direction, in the precision that the user chose for f."""
    return W.astype(np.float32) if program.f.dtype is np.float32 else W


def refuse_constraints(program: Program) -> None:
    if program.manifold.trace or isinstance(program.schedule, Multipliers):
        raise ValueError("Another optimiser would ignore this problem's constraints. Use bmfast.solve.")


class _Remembered:
    """Optimisers ask for the value, the gradient and many Hessian products at a factor separately.

    They work in float64, whatever the precision of f.
    """

    def __init__(self, program: Program, start: Any) -> None:
        self.program, self.factor = program, as_factor(program, start)
        if not self.factor.size:
            raise ValueError("start must have at least one column.")
        refuse_constraints(program)
        self.point = program.at(in_precision(program, self.factor))

    def at(self, W: Array) -> Point:
        if not np.array_equal(W, self.factor):
            self.factor = np.array(W, np.float64, order="C")
            self.point = self.program.at(in_precision(self.program, self.factor))
        return self.point

    def gradient(self, W: Array) -> Array:
        return self.at(W).gradient.astype(np.float64)

    def hessian_vector(self, W: Array, D: Array) -> Array:
        direction = np.ascontiguousarray(D, self.program.f.dtype)
        return self.at(W).hessian_vector(direction).astype(np.float64, copy=False)


def scipy_arguments(program: Program, start: Any, method: str) -> dict[str, Any]:
    points = _Remembered(program, start)

    def factor(x: Array) -> Array:
        return np.ascontiguousarray(x, np.float64).reshape(program.sides.size, -1)

    arguments = {
        "fun": lambda x: points.at(factor(x)).value,
        "x0": points.factor.flatten(),
        "method": method,
        "jac": lambda x: points.gradient(factor(x)).ravel(),
    }
    if method.lower() in _HESSIAN_METHODS:  # the others warn if they are given one
        arguments["hessp"] = lambda x, d: points.hessian_vector(factor(x), factor(d)).ravel()
    return arguments


def pymanopt_arguments(program: Program, start: Any) -> dict[str, Any]:
    import pymanopt

    points = _Remembered(program, start)
    W = points.factor
    manifold = pymanopt.manifolds.Euclidean(*W.shape)
    wrap = pymanopt.function.numpy(manifold)
    # The space is flat, so these are its Riemannian derivatives, which spares a gradient for each Hessian
    # product.
    wrapped = pymanopt.Problem(
        manifold,
        wrap(lambda W: points.at(W).value),
        riemannian_gradient=wrap(lambda W: points.gradient(W)),
        riemannian_hessian=wrap(lambda W, D: points.hessian_vector(W, D)),
    )
    return {"problem": wrapped, "initial_point": W.copy()}
