"""The factored solver, on the manifold that keeps most of the constraints exactly."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..._checks import Array
from ..._engine import Plan, Session, Solution, Status, run
from ..._engine._fixed_blocks import solve_identity_blocks, solve_unit_diagonal
from ..._program import PSD, Program, as_problem
from ..._program._block_cost import BlockCost
from ..._program._constrain import with_multipliers
from ..._program._graph_cost import GraphCost
from ..._program._manifolds import Manifold
from ..._program._spheres import Spheres, Subspace
from ._data import Data
from ._result import with_factor
from ._structure import Groups, NullSpace, diagonal_groups, null_space

_NO_PENALTY = 1e-200  # of the usual one, for a constraint that the manifold keeps
_FIRST_RANK = 8
_SAME = 1e-14  # the share by which the limits within one sphere may differ
_NULL_SHARE = 0.05  # of tol, which the slack loses because the null space's multipliers are finite


class Factored:
    """For a program whose fixed blocks, if it has any, are the identity."""

    def __init__(self, data: Data, promise: float | None, session: Session) -> None:
        self.data, self.promise, self.session = data, promise, session

    @cached_property
    def program(self) -> Program:
        """As it was stated, with every constraint left to the multipliers."""
        return self.data.program(self.promise)

    @property
    def keeps_everything(self) -> bool:
        """Whether a manifold keeps every constraint, so that no multipliers must be found."""
        return bool(self.data.fixed_blocks) or self._graph_rows is not None

    @property
    def fixes_trace(self) -> bool:
        return self._groups is not None

    def solve(self, plan: Plan) -> Solution:
        data = self.data
        if data.fixed_blocks and (side := data.fixed_blocks[0]) > 1:
            return solve_identity_blocks(BlockCost(data.cost, side, data.constraints), self.session, plan)
        if data.fixed_blocks:
            return solve_unit_diagonal(GraphCost.of(data.cost, data.constraints), self.session, plan)
        if plan.max_rank == 0 or not (self._groups or self._null.basis.size):
            return run(self.program, self.session, plan)
        found = self._as_graph(plan) if self._graph_rows is not None else self._on_manifold(plan)
        if found and found.status not in (Status.DIVERGED, Status.STATIONARY):
            return found
        # The manifold may be empty or singular, and a Farkas direction must speak of every constraint.
        return continued(found, run(self.program, self.session, plan))

    @cached_property
    def _null(self) -> NullSpace:
        return null_space(self.data)

    @cached_property
    def _groups(self) -> Groups | None:
        """Those that are spheres, which they are once the rows have been scaled."""
        if (groups := diagonal_groups(self.data)) is None:
            return None
        traces = self._traces(groups)[groups.of_row]
        return groups if (np.abs(groups.limits - traces) <= _SAME * traces).all() else None

    @staticmethod
    def _traces(groups: Groups) -> Array:
        traces = np.empty(len(groups.constraints))
        traces[groups.of_row] = groups.limits
        return traces

    @cached_property
    def _graph_rows(self) -> Array | None:
        """If the program is one with a unit diagonal on some of its rows: those rows, one for each group.

        A cell that is only limited by 1 is as good at 1, if its cost is at most 0 and F'U need not be 0. The
        other rows of its group must then have no cost.
        """
        data, groups = self.data, self._groups
        if groups is None or data.cost_terms or (np.abs(groups.limits - 1) > _SAME).any():
            return None
        if len(groups.constraints) + np.count_nonzero(self._null.weights) < len(data.rhs):
            return None
        has_cost = abs(data.cost).sum(axis=1) > 0
        order = np.argsort(~has_cost, kind="stable")
        rows = order[np.unique(groups.of_row[order], return_index=True)[1]]
        limited = data.inequalities[groups.constraints] | (np.bincount(groups.of_row) > 1)
        if has_cost.sum() > has_cost[rows].sum() or (limited.any() and self._null.basis.size):
            return None
        return None if (data.cost.diagonal()[rows][limited] > 0).any() else rows

    def _as_graph(self, plan: Plan) -> Solution | None:
        rows, groups, data = self._graph_rows, self._groups, self.data
        assert rows is not None and groups
        if plan.init is not None:
            plan = replace(plan, init=_factor_of(plan.init)[rows])
        null = self._null.basis[rows] if self._null.basis.size else None
        found = solve_unit_diagonal(GraphCost.of(data.cost[rows][:, rows]), self.session, plan, null)
        assert found.multipliers is not None
        W, y = np.zeros((data.size, found.factor.shape[1])), np.zeros(len(data.rhs))
        W[rows], y[groups.constraints] = found.factor, found.multipliers / data.rhs[groups.constraints]
        return self._as_stated(found, W, y, None)

    def _on_manifold(self, plan: Plan) -> Solution | None:
        """Each sphere that is only a limit gets a row for its slack."""
        data, groups, null = self.data, self._groups, self._null.basis
        kept = groups.constraints if groups else np.zeros(0, int)
        limited = np.flatnonzero(data.inequalities[kept])
        program, manifold = self.program, Subspace(null)
        if groups:
            traces = self._traces(groups)
            if len(limited):
                program = data.with_slack_rows(kept[limited], traces[limited]).program(None)
            manifold = Spheres(
                np.append(groups.of_row, limited), traces, np.pad(null, ((0, len(limited)), (0, 0)))
            )
        program = _keeping(program, manifold, kept)
        if (plan := self._with_start(plan, manifold, limited)).init is None and groups:
            return None
        found = run(program, self.session, plan)
        point = found.problem.program.at(found.factor)
        assert found.multipliers is not None and point.program.constraints
        y, penalties = found.multipliers.copy(), point.program.constraints.penalties
        if groups:
            y[kept[groups.of_row]] += (
                np.ravel(point.multipliers)[: data.size] * groups.limits / data.rhs[kept[groups.of_row]]
            )
        growth = penalties / point.program.constraints.scales.penalties
        found = self._as_stated(found, found.factor[: data.size], y, growth)
        # A limit that is nearly dependent on other constraints no longer looks so once it has a slack row.
        is_remote = found.certified and len(limited) and self.program.at(found.factor).is_remote(plan.tol)
        return replace(found, status=Status.STATIONARY) if is_remote else found

    def _with_start(self, plan: Plan, manifold: Manifold, limited: Array) -> Plan:
        """A start on the spheres, or none if none is found."""
        data, groups, init, needed = self.data, self._groups, plan.init, self._null.weights == 0
        if not needed.all() and np.shape(getattr(init, "multipliers", ())) == needed.shape:
            # The null space's multipliers are huge, and of no use inside it.
            plan = replace(plan, init=replace(init, multipliers=init.multipliers * needed, _problem=None))
        if not groups:
            return plan
        if plan.init is None:
            rank = min(
                _FIRST_RANK, math.isqrt(2 * len(data.rhs)) + 1, max(data.blocks), plan.max_rank or data.size
            )
            self.program.variable.require_room(rank := max(rank, 1))
            W = np.random.default_rng(plan.seed).standard_normal((data.size + len(limited), rank))
        else:
            W = _factor_of(plan.init)
            W = W if W.size else np.zeros((data.size, 1))
            room = self._traces(groups) - np.bincount(groups.of_row, np.einsum("ij,ij->i", W, W))
            W = np.vstack([W, np.sqrt(np.maximum(room[limited, None], 0)) * np.eye(1, W.shape[1])])
        if not manifold.infeasibility(W := manifold.retract(W)) <= plan.tol:
            return replace(plan, init=None)
        if not isinstance(plan.init, Solution) or plan.init.multipliers is None:
            return replace(plan, init=W)
        return replace(plan, init=replace(plan.init, U=W, V=W))

    def _as_stated(self, found: Solution, W: Array, y: Array, growth: Array | None) -> Solution:
        """The solution with a factor and multipliers for `program`, from which a solve can go on."""
        program, (null, weights) = self.program, self._null
        assert program.constraints
        if null.size:
            # S + t F F' loses about |P S F|^2 / t of its lowest eigenvalue outside F.
            point = with_multipliers(program, y).at(W)
            image = point.slack().apply(null)
            inside = null.T @ image
            loss = (
                _NULL_SHARE
                * self.session.settings.tol
                * point.standing.scale
                / (program.trace_bound or point.trace or 1)
            )
            y = y - weights * (
                2 * np.linalg.norm(inside) + np.linalg.norm(image - null @ inside) ** 2 / (loss or 1)
            )
        y = np.minimum(y, program.constraints.ceiling)
        penalties = program.constraints.scales.penalties * (1 if growth is None else growth)
        problem = as_problem(with_multipliers(program, y, penalties))
        return with_factor(replace(found, multipliers=y, _problem=problem), W)


def continued(first: Solution | None, second: Solution) -> Solution:
    """The second solve's result, with the rounds of both."""
    if first is None:
        return second
    done = first.history[-1].iterations
    later = (each._replace(iterations=done + each.iterations) for each in second.history)
    return replace(second, history=(*first.history, *later))


def _keeping(program: Program, manifold: Manifold, kept: Array) -> Program:
    """The constraints that the manifold keeps stay in the program, so that all are measured alike."""
    constraints, variable = program.constraints, program.variable
    assert constraints and isinstance(variable, PSD)
    penalties = constraints.penalties.copy()
    penalties[kept] *= _NO_PENALTY
    scales = replace(constraints.scales, penalties=penalties)
    return program.changed(
        variable=PSD(variable.size, manifold=manifold, blocks=variable.blocks),
        constraints=replace(constraints, penalties=penalties, scales=scales, blocks=None),
    )


def _factor_of(init: Solution | Array) -> Array:
    return init.U if isinstance(init, Solution) else init
