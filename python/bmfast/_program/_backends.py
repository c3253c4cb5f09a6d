"""A problem's factored objective, in the forms that other optimisers take."""

from typing import Any

import numpy as np

from .._checks import Array
from ._multipliers import Multipliers
from ._program import Point, Program
from ._starts import as_factor

_HESSIAN_METHODS = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")


class _Remembered:
    """Optimisers ask for the value, the gradient and many Hessian products at a factor separately."""

    def __init__(self, program: Program, start: Any) -> None:
        self.program, W = program, as_factor(program, start)
        if not W.size:
            raise ValueError("start must have at least one column.")
        self.last = program.at(W)
        if program.manifold.trace or isinstance(program.schedule, Multipliers):
            raise ValueError("Another optimiser would ignore this problem's constraints. Use bmfast.solve.")

    def at(self, W: Array) -> Point:
        if not np.array_equal(W, self.last.factor):
            self.last = self.program.at(np.array(W, np.float64, order="C"))
        return self.last


def scipy_arguments(program: Program, start: Any, method: str) -> dict[str, Any]:
    points = _Remembered(program, start)

    def factor(x: Array) -> Array:
        return np.ascontiguousarray(x, np.float64).reshape(program.sides.size, -1)

    arguments = {
        "fun": lambda x: points.at(factor(x)).value,
        "x0": points.last.factor.flatten(),
        "method": method,
        "jac": lambda x: points.at(factor(x)).gradient.flatten(),
    }
    if method.lower() in _HESSIAN_METHODS:  # the others warn if they are given one
        arguments["hessp"] = lambda x, d: points.at(factor(x)).hessian_vector(factor(d)).ravel()
    return arguments


def pymanopt_arguments(program: Program, start: Any) -> dict[str, Any]:
    import pymanopt

    points = _Remembered(program, start)
    W = points.last.factor
    manifold = pymanopt.manifolds.Euclidean(*W.shape)
    wrap = pymanopt.function.numpy(manifold)
    # The space is flat, so these are its Riemannian derivatives, which spares a gradient for each Hessian
    # product.
    wrapped = pymanopt.Problem(
        manifold,
        wrap(lambda W: points.at(W).value),
        riemannian_gradient=wrap(lambda W: points.at(W).gradient.copy()),
        riemannian_hessian=wrap(lambda W, D: points.at(W).hessian_vector(np.ascontiguousarray(D))),
    )
    return {"problem": wrapped, "initial_point": W.copy()}
