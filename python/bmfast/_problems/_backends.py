"""A problem's factored objective, in the forms that other optimisers take."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from .._checks import Array

if TYPE_CHECKING:
    from ._problem import Point, Problem

_HESSIAN_METHODS = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")


class _Remembered:
    """Optimisers ask for the value, the gradient and many Hessian products at a factor separately."""

    def __init__(self, problem: Problem, start: Any) -> None:
        self.problem, W = problem, problem._as_factor(start)
        if not W.size:
            raise ValueError("start must have at least one column.")
        self.last = problem._at(W)
        if problem._retract(W) is not W or hasattr(self.last, "multipliers"):
            raise ValueError("Another optimiser would ignore this problem's constraints. Use bmfast.solve.")

    def at(self, W: Array) -> Point:
        if not np.array_equal(W, self.last.factor):
            self.last = self.problem._at(np.array(W, self.problem.dtype, order="C"))
        return self.last


def scipy_arguments(problem: Problem, start: Any, method: str) -> dict[str, Any]:
    points = _Remembered(problem, start)

    def factor(x: Array) -> Array:
        return np.ascontiguousarray(x, np.float64).view(problem.dtype).reshape(problem.size, -1)

    def flat(W: Array) -> Array:
        return W.flatten().view(np.float64)

    arguments = {
        "fun": lambda x: points.at(factor(x)).value,
        "x0": flat(points.last.factor),
        "method": method,
        "jac": lambda x: flat(points.at(factor(x)).gradient),
    }
    if method.lower() in _HESSIAN_METHODS:  # the others warn if they are given one
        arguments["hessp"] = lambda x, d: flat(points.at(factor(x))._hessian_vector(factor(d)))
    return arguments


def pymanopt_arguments(problem: Problem, start: Any) -> dict[str, Any]:
    import pymanopt

    points = _Remembered(problem, start)
    W = points.last.factor
    space = pymanopt.manifolds.ComplexEuclidean if np.iscomplexobj(W) else pymanopt.manifolds.Euclidean
    manifold = space(*W.shape)
    wrap = pymanopt.function.numpy(manifold)
    # The space is flat, so these are its Riemannian derivatives, which spares a gradient for each Hessian
    # product.
    wrapped = pymanopt.Problem(
        manifold,
        wrap(lambda W: points.at(W).value),
        riemannian_gradient=wrap(lambda W: points.at(W).gradient.copy()),
        riemannian_hessian=wrap(lambda W, D: points.at(W)._hessian_vector(np.ascontiguousarray(D))),
    )
    return {"problem": wrapped, "initial_point": W.copy()}
