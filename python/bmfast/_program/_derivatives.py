"""Taylor tests: along a line, a right gradient leaves an error of order t^2, and a right Hessian t^3."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._checks import Array, real_array, require_instance, whole_number
from ..losses import Loss
from ..operators import Operator
from ..operators._base import adjoint_fault
from ._factors import gaussian, inner
from ._function import Function
from ._objective import Objective
from ._problems import NuclearProblem, Problem, PSDProblem, as_factor
from ._program import Point, Program

_STEPS = 0.5 ** np.arange(2, 54)
_LEEWAY = 0.4  # of a slope; a wrong derivative lowers it by 1
_AGREEMENT = 1e-6  # between two ways to the same number, relative to the size of their terms


class Slopes(NamedTuple):
    """The orders of the two Taylor errors: at least about 2 and 3, or inf where the error is all rounding."""

    gradient: float
    hessian: float


def check_derivatives(
    subject: Problem | Function | Loss | Operator, at: Any = None, *, seed: int = 0
) -> Slopes:
    """Assert that derivatives agree with values, along a random direction.

    Parameters
    ----------
    subject : problem, objective, loss or operator
        A loss is also checked against its `conjugate` and its claim to be convex, and an operator against the
        adjoint identity.
    at : optional
        A point inside the domain where the subject is smooth: a factor for a problem, (U, V) for an objective
        or an operator, and arrays (x, y) for a loss. By default it is random.
    seed : int

    Returns
    -------
    Slopes
        With the attributes `gradient` and `hessian`.

    Raises
    ------
    AssertionError
        Naming the derivative that is wrong.

    Examples
    --------
    >>> import numpy as np, bmfast as bm
    >>> [round(slope) for slope in bm.check_derivatives(bm.losses.LogCosh())]
    [2, 3]
    >>> wrong = bm.CustomObjective((3, 3), lambda X: np.sum(X**2), lambda X: X)
    >>> bm.check_derivatives(wrong)
    Traceback (most recent call last):
    AssertionError: The gradient is wrong: the Taylor error falls with slope 1.0, but should fall with ...
    """
    rng = np.random.default_rng(whole_number(seed, "seed"))
    with np.errstate(all="ignore"):
        if isinstance(subject, Loss):
            return _check_loss(subject, at, rng)
        if isinstance(subject, Operator):
            if fault := adjoint_fault(subject):
                raise AssertionError(fault)
            subject = Objective(subject, np.zeros(subject.size))
        if isinstance(subject, Function):
            needs_hermitian = subject.facts.needs_hermitian
            subject = PSDProblem(subject) if needs_hermitian else NuclearProblem(subject, 0.0, balance=0.0)
        require_instance(subject, Problem, "subject", "a problem, an objective, a loss or an operator")
        return _check_program(subject.program, at, rng)


def _check_program(program: Program, at: Any, rng: np.random.Generator) -> Slopes:
    like = program.variable.origin()
    W = gaussian(rng, (len(like), 2 + like.shape[1]), like) / 2 if at is None else as_factor(program, at)
    point = program.at(program.variable.retract(W))
    D, E = (_tangent(point, gaussian(rng, W.shape, W)) for _ in range(2))
    _require_finite(point.value)
    HD, HE = point.hessian_vector(D), point.hessian_vector(E)
    slopes = _taylor(
        lambda t: program.at(program.variable.retract(point.factor + t * D)).value,
        inner(point.gradient, D),
        inner(D, HD),
    )
    size = float(np.linalg.norm(D) * (np.linalg.norm(HD) + np.linalg.norm(HE)))
    _agree(inner(E, HD), inner(D, HE), size, "The Hessian is not symmetric")
    _agree(point.hessian_form(D), inner(D, HD), size, "The Hessian's form and product disagree")
    return slopes


def _tangent(point: Point, D: Array) -> Array:
    """A direction as large as the factor, along the constraints that the problem keeps exactly."""
    W, retract = point.factor, point.program.variable.retract
    D *= (np.linalg.norm(W) or 1.0) / np.linalg.norm(D)
    return (retract(W + 1e-5 * D) - retract(W - 1e-5 * D)) / 2e-5


def _check_loss(loss: Loss, at: Any, rng: np.random.Generator) -> Slopes:
    at = (rng.uniform(0.1, 0.4, 16), rng.uniform(0.5, 0.9, 16)) if at is None else at
    x, y = (np.ravel(each) for each in np.broadcast_arrays(real_array(at[0], "x"), real_array(at[1], "y")))
    value, first, second = loss.terms(x, y)
    _require_finite(float(value.sum()))
    d = rng.standard_normal(len(x)) * (np.abs(x).max() or 1.0)
    slopes = _taylor(lambda t: float(loss.value(x + t * d, y).sum()), inner(first, d), inner(second, d * d))
    if value.min() < -_AGREEMENT * np.abs(value).max():
        raise AssertionError(f"The loss takes the value {value.min():g}; shift it so that its infimum is 0.")
    if loss.convex and second.min() < 0:
        raise AssertionError(
            f"The loss is declared convex, but its second derivative reaches {second.min():g}."
        )
    if (conjugate := loss.conjugate(first, y)) is not None:
        size = float(np.abs(first * x).sum() + value.sum())
        complaint = "The conjugate at loss'(x) is not x loss'(x) - loss(x)"
        _agree(conjugate.sum(), first @ x - value.sum(), size, complaint)
    return slopes


def _taylor(along: Callable[[float], float], first: float, second: float) -> Slopes:
    start = along(0.0)
    changes = np.array([along(t) for t in _STEPS]) - start
    # Rounding errors show in the shortest steps, which barely move the point.
    shortest = np.abs(changes - first * _STEPS)[-10:]
    noise = 100 * max(shortest[np.isfinite(shortest)].max(initial=0), np.finfo(float).eps * abs(start))
    slopes = []
    for order, name, model in ((2, "gradient", 0.0), (3, "Hessian", second * _STEPS**2 / 2)):
        errors = np.abs(changes - first * _STEPS - model)
        clear = errors[np.isfinite(errors) & (errors > noise)][-6:]
        slope = float(np.median(np.log2(clear[:-1] / clear[1:]))) if len(clear) > 2 else math.inf
        if not (slope > order - _LEEWAY and np.isfinite(errors[-1])):
            found = f"falls with slope {slope:.1f}" if np.isfinite(errors[-1]) else "is not finite"
            raise AssertionError(
                f"The {name} is wrong: the Taylor error {found}, but should fall with slope {order}."
            )
        slopes.append(slope)
    return Slopes(*slopes)


def _agree(one: float, other: float, size: float, complaint: str) -> None:
    if not abs(one - other) <= _AGREEMENT * size:
        raise AssertionError(f"{complaint}: {one:.9g} against {other:.9g}.")


def _require_finite(value: float) -> None:
    if not math.isfinite(value):
        raise ValueError("The value is not finite at this point. Pass `at`, inside the domain.")
