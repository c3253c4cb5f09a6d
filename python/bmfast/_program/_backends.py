"""A problem's factored objective, in the forms that other optimisers take."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .._checks import Array
from .._native import using_threads
from ._program import Point, Program
from ._starts import as_factor

_HESSIAN_METHODS = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")
_SERIAL_BLAS = 10_000  # numbers; OpenBLAS keeps an inner product of up to this many on one thread


def threads_for(program: Program, W: Array) -> AbstractContextManager[None]:
    """Beside the kernels, one inner product would set BLAS's threads spinning on their cores."""
    return using_threads(None) if program.facts.threaded and W.size > _SERIAL_BLAS else nullcontext()


def in_precision(program: Program, W: Array) -> Array:
    """A factor or a direction, in the precision that the user chose for f."""
    return W.astype(np.float32) if program.facts.dtype is np.float32 else W


def refuse_constraints(program: Program) -> None:
    if program.is_constrained:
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
        self._evaluate()

    def _evaluate(self) -> None:
        with threads_for(self.program, self.factor):
            self.point = self.program.at(in_precision(self.program, self.factor))

    def at(self, W: Array) -> Point:
        if not np.array_equal(W, self.factor):
            self.factor = np.array(W, np.float64, order="C")
            self._evaluate()
        return self.point

    def gradient(self, W: Array) -> Array:
        with threads_for(self.program, W):
            return self.at(W).gradient.astype(np.float64)

    def hessian_vector(self, W: Array, D: Array) -> Array:
        direction = np.ascontiguousarray(D, self.program.facts.dtype)
        with threads_for(self.program, W):
            return self.at(W).hessian_vector(direction).astype(np.float64, copy=False)


class _MethodBesideKernels(str):
    """The name of a SciPy method, which `minimize` calls as a custom one. So BLAS is held for a whole run."""

    def __call__(
        self,
        fun: Any,
        x0: Array,
        *,
        args: Any,
        jac: Any,
        hess: Any,
        hessp: Any,
        bounds: Any,
        constraints: Any,
        callback: Any,
        tol: float | None = None,
        **options: Any,
    ) -> Any:
        from scipy.optimize import minimize

        with using_threads(None):
            return minimize(
                fun, x0, args, str(self), jac, hess, hessp, bounds, constraints, tol, callback, options
            )


def scipy_arguments(program: Program, start: Any, method: str) -> dict[str, Any]:
    points = _Remembered(program, start)

    def factor(x: Array) -> Array:
        return np.ascontiguousarray(x, np.float64).reshape(program.variable.size, -1)

    arguments = {
        "fun": lambda x: points.at(factor(x)).value,
        "x0": points.factor.flatten(),
        "method": _MethodBesideKernels(method) if program.facts.threaded else method,
        "jac": lambda x: points.gradient(factor(x)).ravel(),
    }
    if method.lower() in _HESSIAN_METHODS:  # the others warn if they are given one
        arguments["hessp"] = lambda x, d: points.hessian_vector(factor(x), factor(d)).ravel()
    return arguments


def pymanopt_arguments(program: Program, start: Any) -> dict[str, Any]:
    import pymanopt

    class Flat(pymanopt.manifolds.Euclidean):
        """Its inner products do not go through BLAS, whose threads would spin beside the kernels."""

        def inner_product(self, point: Array, tangent_vector_a: Array, tangent_vector_b: Array) -> float:
            return float(np.einsum("ij,ij->", tangent_vector_a, tangent_vector_b))

        def norm(self, point: Array, tangent_vector: Array) -> float:
            return math.sqrt(self.inner_product(point, tangent_vector, tangent_vector))

    points = _Remembered(program, start)
    W = points.factor
    manifold = Flat(*W.shape)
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
