"""A problem's factored objective, in the forms that other optimisers take."""

import math
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from .._checks import Array
from .._native import using_threads
from ._factors import as_reals
from ._program import Point, Program

_HESSIAN_METHODS = ("newton-cg", "trust-ncg", "trust-krylov", "trust-constr")
# What `minimize` passes to a custom method besides its options.
_MINIMIZE_ARGUMENTS = ("args", "jac", "hess", "hessp", "bounds", "constraints", "tol", "callback")
_SERIAL_BLAS = 10_000  # numbers; OpenBLAS keeps an inner product of up to this many on one thread


def threads_for(program: Program, W: Array) -> AbstractContextManager[None]:
    """Beside the kernels, one inner product would set BLAS's threads spinning on their cores."""
    return using_threads(None) if program.facts.threaded and W.size > _SERIAL_BLAS else nullcontext()


def users_type(program: Program) -> np.dtype:
    """That of the factors at which users evaluate f."""
    precision, is_complex = program.facts.dtype, np.dtype(program.variable.dtype).kind == "c"
    return np.result_type(precision, np.complex64 if is_complex else precision)


def in_precision(program: Program, W: Array) -> Array:
    """A factor or a direction, in the precision that the user chose for f."""
    return W.astype(users_type(program), copy=False)


def refuse_constraints(program: Program) -> None:
    if program.is_constrained:
        raise ValueError("Another optimiser would ignore this problem's constraints. Use bmfast.solve.")


class _Remembered:
    """Optimisers ask for the value, the gradient and many Hessian products at a factor separately.

    They work in float64, whatever the precision of f.
    """

    def __init__(self, program: Program, start: Array) -> None:
        self.program, self.factor = program, start
        if not self.factor.size:
            raise ValueError("start must have at least one column.")
        refuse_constraints(program)
        self._evaluate()

    def _evaluate(self) -> None:
        with threads_for(self.program, self.factor):
            self.point = self.program.at(in_precision(self.program, self.factor))

    def at(self, W: Array) -> Point:
        if not np.array_equal(W, self.factor):
            self.factor = np.array(W, self.factor.dtype, order="C")
            self._evaluate()
        return self.point

    def gradient(self, W: Array) -> Array:
        with threads_for(self.program, W):
            return self.at(W).gradient.astype(self.factor.dtype)

    def hessian_vector(self, W: Array, D: Array) -> Array:
        direction = np.ascontiguousarray(D, users_type(self.program))
        with threads_for(self.program, W):
            return self.at(W).hessian_vector(direction).astype(self.factor.dtype, copy=False)


class _MethodBesideKernels(str):
    """The name of a SciPy method, which `minimize` calls as a custom one. So BLAS is held for a whole run."""

    def __call__(self, fun: Any, x0: Array, **options: Any) -> Any:
        from scipy.optimize import minimize

        arguments = {name: options.pop(name) for name in _MINIMIZE_ARGUMENTS if name in options}
        with using_threads(None):
            return minimize(fun, x0, method=str(self), options=options, **arguments)


def scipy_arguments(program: Program, start: Array, method: str) -> dict[str, Any]:
    points = _Remembered(program, start)

    def factor(x: Array) -> Array:
        return np.ascontiguousarray(x, np.float64).view(start.dtype).reshape(len(start), -1)

    arguments = {
        "fun": lambda x: points.at(factor(x)).value,
        "x0": as_reals(points.factor).copy(),
        "method": _MethodBesideKernels(method) if program.facts.threaded else method,
        "jac": lambda x: as_reals(points.gradient(factor(x))),
    }
    if method.lower() in _HESSIAN_METHODS:  # the others warn if they are given one
        arguments["hessp"] = lambda x, d: as_reals(points.hessian_vector(factor(x), factor(d)))
    return arguments


def pymanopt_arguments(program: Program, start: Array) -> dict[str, Any]:
    import pymanopt

    points = _Remembered(program, start)
    W = points.factor
    space: Any = pymanopt.manifolds.ComplexEuclidean if np.iscomplexobj(W) else pymanopt.manifolds.Euclidean

    class Flat(space):
        """Its inner products do not go through BLAS, whose threads would spin beside the kernels."""

        def inner_product(self, point: Array, tangent_vector_a: Array, tangent_vector_b: Array) -> float:
            return float(np.einsum("i,i->", as_reals(tangent_vector_a), as_reals(tangent_vector_b)))

        def norm(self, point: Array, tangent_vector: Array) -> float:
            return math.sqrt(self.inner_product(point, tangent_vector, tangent_vector))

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
