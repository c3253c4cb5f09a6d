"""The convex optimum, as a reference for judging other points: its rank, and whether it is the only one."""

import numpy as np

from .._certificate import Review
from .._checks import Array
from .._engine import Settings, Solution, Status, open_session, run
from .._program import Program
from .._program._bound import bound_closes
from ._eigen import lowest_pairs
from ._local import Local, slack_error

# Eigenvalues above this share of their scale are taken as positive.
_MARGIN = 1e-5


def solved(program: Program, start: Array, tol: float, max_rank: int | None = None) -> Solution:
    with open_session(Settings(tol=tol, max_rank=max_rank)) as session:
        return run(program, session, session.plan(init=start))


def reference(local: Local, tol: float) -> Solution | None:
    """An optimum that is much more accurate than `tol`, if f is convex and one can be found."""
    program = local.program
    if not program.facts.convex:
        return None
    best = solved(program, local.point.factor, tol / 100)
    return (
        best if best.gap <= tol or (best.status == Status.STATIONARY and not bound_closes(program)) else None
    )


def rank_verdict(local: Local, best: Solution | None, tol: float) -> tuple[bool | None, str]:
    """Whether a point that is not optimal has too few columns to be so, if that can be known, and why."""
    program, rank = local.program, local.rank
    if best is None:
        cause = "No optimum was found" if program.facts.convex else "f is not convex"
        return None, f"{cause}, so whether the rank is enough is not known."
    narrow = best if best.rank <= rank else solved(program, best.factor, tol, rank)
    if local.point.standing.relative(narrow.objective - best.objective) <= tol:
        return False, f"The rank is enough: the optimum is reached at rank {narrow.rank}."
    if sides := len(local.unpenalised_sides):  # free offsets can stand in for one term on each side
        if program.facts.strong_convexity > 0 and best.rank - sides > rank:
            return True, f"The rank is too small: every optimum has rank {best.rank - sides} or more."
    elif program.facts.strong_convexity > 0 or _is_unique(Local(program.at(best.factor), local.rng), tol):
        return True, f"The rank is too small: the only optimum has rank {best.rank}."
    return None, (
        f"An optimum was found at rank {best.rank} and none at rank {rank}, but it may not be the only one."
    )


def _is_unique(optimum: Local, tol: float) -> bool:
    """All optima share one slack, and lie in its null space. So there is no other if that space is this
    factor's span, and f curves along every direction within it."""
    return _slack_is_positive_outside(optimum, tol) and _curves_inside(optimum)


def _slack_is_positive_outside(optimum: Local, tol: float) -> bool:
    review = Review(optimum.point, tol, optimum.rng)
    slack, Q = review.slack, np.linalg.qr(review.slack.basis)[0]
    scale = np.full((len(Q), 1), slack.magnitude or optimum.gradient_size or 1.0)
    pairs = lowest_pairs(
        Q, slack.apply, lambda v: v - Q @ (Q.conj().T @ v), scale, _MARGIN * scale, optimum.rng
    )
    lowest = float(pairs.values.min(initial=np.inf)) - pairs.error
    exact_fit = optimum.point.objective - optimum.program.facts.infimum <= optimum.program.floor
    return lowest > 10 * slack_error(review) + _MARGIN * scale[0, 0] and not (exact_fit and pairs.vectors)


def _curves_inside(optimum: Local) -> bool:
    """Whether <K, H[K]> > 0 for every K = U M V' with M symmetric."""
    evaluation, rank = optimum.point.evaluation, optimum.rank
    U, V = evaluation.U[:, :rank], evaluation.V[:, :rank]
    left, right = U / np.linalg.norm(U, axis=0), np.linalg.norm(V, axis=0)
    still = np.zeros_like(evaluation.V)

    def hessian(M: Array) -> Array:
        A = np.zeros_like(evaluation.U)
        A[:, :rank] = left @ M / right
        return left.conj().T @ evaluation.hessian_vector(A, still)[0][:, :rank] / right

    scale = float(abs(np.trace(hessian(np.eye(rank))))) / rank or 1.0
    diagonal = np.full((rank, rank), scale)
    pairs = lowest_pairs(U, hessian, lambda M: (M + M.conj().T) / 2, diagonal, 1e-3 * diagonal, optimum.rng)
    return bool(pairs.values[0] - pairs.error > _MARGIN * scale)
