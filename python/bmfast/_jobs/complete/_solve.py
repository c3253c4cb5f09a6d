"""The last steps: solve and certify the chosen program on all the cells, and make the result."""

from dataclasses import dataclass, replace

import numpy as np

from ..._checks import Array
from ..._data._inputs import Form
from ..._engine import Session, Solution, extended, run
from ..._engine._solution import without_problem
from ..._fitting._model import Model, with_factors
from ..._program import Program
from ..._program._factors import standard_signs
from ._checkpoint import Keeper, Progress
from ._completion import Choices, Completion
from ._features import Features
from ._predictor import Predictor, RowRule
from ._prepare import Data
from ._programs import Programs
from ._search import Choice, untested_lam


@dataclass(frozen=True, eq=False)
class Fit:
    solution: Solution
    model: Model
    row_rule: RowRule
    features: Features | None
    counts: tuple[Array, Array]  # of the observations in each row and column


def solve_final(choice: Choice, keeper: Keeper | None, session: Session) -> Fit:
    data, plan = choice.data, choice.plan
    programs = Programs(data.own, data.recipe, data.part).with_features(choice.features)
    lam = untested_lam(programs, session) if choice.lam is None else choice.lam
    programs, span = programs.with_order(data.order), data.order.span if data.order else None
    program = programs.at(lam)

    def keep(program: Program, factor: Array) -> None:
        assert keeper
        model = programs.model_at(program, factor)
        keeper.save(data, Progress(model, (), lam, choice.path, choice.held_out, choice.features, span=span))

    # Do not overwrite the checkpoint of an unfinished search for lam, the span or the units.
    if keeper and not ((choice.path or data.order or data.chooses_units) and session.limit()):
        plan = replace(plan, keep=keep)
    if plan.init is None:
        plan = replace(plan, init=_best_start(choice, programs, program))
    solution = run(program, session, plan)
    rule, features = _row_rule(programs, solution), programs.fitted_features(solution)
    return Fit(solution, programs.model(solution), rule, features, programs.matrices.counts)


def _row_rule(programs: Programs, solution: Solution) -> RowRule:
    own = solution.problem.program.variable.terms(solution.factor[len(solution.U) :])
    basis = solution.V.T @ own / solution.singular_values[:, None]
    if programs.part.transposed:  # U V' is the same in either basis
        basis = np.linalg.pinv(basis).T
    return RowRule(basis, solution.lam, programs.ridge(solution.lam), programs.mean_row_count)


def _best_start(choice: Choice, programs: Programs, program: Program) -> Array | None:
    earlier = choice.data.start and programs.part.own_model(choice.data.start)
    starts = [programs.factor(model, program) for model in (earlier, choice.start) if model]
    if len(starts) > 1:
        return min(starts, key=lambda factor: program.at(factor).objective)
    return starts[0] if starts else None


def gather(fit: Fit, data: Data) -> Fit:
    """The fit of the whole matrix: with every process's rows, and with those that took no part."""
    if data.part.is_shared:
        fit = _of_all_processes(fit, data)
    if not (occupied := data.occupied):
        return fit
    model, features = occupied.widened_model(fit.model), fit.features
    if features is not None:
        features = features.relabelled((data.given.row_labels, data.given.col_labels))
    counts = occupied.widened(0, fit.counts[0]), occupied.widened(1, fit.counts[1])
    return Fit(replace(fit.solution, U=model.U, V=model.V), model, fit.row_rule, features, counts)


def _of_all_processes(fit: Fit, data: Data) -> Fit:
    """The problem is left out, since no one process has it."""
    model = data.part.whole_model(fit.model)
    factors = [model.U, model.V, fit.row_rule.basis.T]
    if fit.features is not None and fit.features.row_loadings is not None:
        factors.append(fit.features.row_loadings[:, :-1])
    signs = standard_signs(model.V)
    for factor in factors:
        factor *= signs
    return replace(fit, solution=without_problem(fit.solution, U=model.U, V=model.V), model=model)


def as_completion(fit: Fit, choice: Choice, form: Form) -> Completion:
    """The result, with its factors and offsets in the user's units."""
    data, predictor = choice.data, _predictor(fit, choice.data, form)
    solution, model, units, options = fit.solution, predictor.model, predictor.units, data.options
    intercept, col_offsets, col_scales = model.intercept, model.col_offsets, np.ones(len(model.V))
    if units.scales is not None:
        col_offsets, col_scales = units.unscaled(intercept + col_offsets, slice(-1)), units.scales[:-1]
        intercept = 0.0
    if units.scales is not None or predictor.features is not None:
        solution = with_factors(solution, model.U, col_scales[:, None] * model.V)
    chose_units = options.standardize is None and data.is_standardized
    row_rule = replace(fit.row_rule, typical_weights=data.given.column_weights())
    if options.sets_wild_aside:
        wild = units.scaled(predictor.suspects.values, predictor.suspects.cols)
        row_rule = row_rule.fenced(*data.own.extremes(), wild)
    return extended(
        Completion,
        solution,
        intercept=intercept,
        row_offsets=model.row_offsets,
        col_offsets=col_offsets,
        col_scales=col_scales,
        path=choice.path,
        predictor=predictor,
        row_rule=row_rule,
        held_out=choice.held_out and choice.held_out.widened(data.occupied),
        choices=Choices(
            data.recipe,
            options.duplicates,
            choice.plan.seed,
            choice.plan.max_rank,
            chose_units,
            options.missing,
        ),
    )


def _predictor(fit: Fit, data: Data, form: Form) -> Predictor:
    cells, part, popularity = data.given, data.part, fit.counts[1]
    if cells.unlisted_zero:
        popularity = cells.observed_nonzero().listed(1)
    if part.is_shared:
        cells, form = cells.subset(np.arange(0)).alone(), replace(form, wide=None)
    units = data.units.for_columns(data.occupied.places(1))
    predictor = Predictor(
        cells.owned(),
        form,
        fit.model,
        replace(units, low=data.bounds[0], high=data.bounds[1]),
        *fit.counts,
        popularity,
        keep_empty=data.options.keep_empty,
        has_cells=not part.is_shared,
        features=fit.features,
        order=data.order,
    ).with_cold_loadings()
    if not len(suspects := data.suspects):
        return predictor
    expected = predictor.predict(suspects.rows, suspects.cols)
    return replace(predictor, suspects=replace(suspects, expected=expected))
