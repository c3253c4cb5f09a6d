"""The options of one call, and every refusal that needs no data."""

import os
from dataclasses import dataclass, replace
from typing import Any

from ..._checks import number_or_auto, one_of
from ..._data._gap_codes import checked_missing
from ..._data._times import checked_order
from ..._engine import Settings
from ..._warnings import warn
from ...losses._base import as_loss
from ._completion import Completion
from ._programs import Recipe

_USUAL_WEIGHTING = 0.5


@dataclass(frozen=True, kw_only=True, eq=False)
class Options:
    """`complete` documents them. Held-out cells choose a `lam` or a `standardize` of None."""

    recipe: Recipe
    settings: Settings
    lam: float | None
    chooses_weighting: bool = False  # they may also replace the recipe's count weighting
    missing: tuple[Any, ...] | None = None
    ordered: bool | str = False
    duplicates: str = "error"
    unlisted_zero: bool = False
    keep_empty: bool = False
    clip: Any = False
    standardize: bool | None = None
    row_features: Any = None
    col_features: Any = None
    validation: Any = None
    checkpoint: str | os.PathLike[str] | None = None

    @classmethod
    def checked(
        cls,
        *,
        lam: Any,
        loss: Any,
        offsets: bool,
        count_weighting: Any,
        unlisted: str,
        empty: str,
        validation: Any,
        missing: Any,
        ordered: Any,
        settings: Settings,
        **others: Any,
    ) -> "Options":
        one_of(unlisted, "unlisted", "missing", "zero")
        one_of(empty, "empty", "fill", "keep")
        one_of(offsets, "offsets", True, False)
        lam = number_or_auto(lam, "lam")
        weighting = number_or_auto(count_weighting, "count_weighting")
        chooses_weighting = weighting is None and lam is None
        if weighting is None:
            carries_over = lam is not None and isinstance(settings.init, Completion)
            weighting = settings.init.choices.recipe.count_weighting if carries_over else _USUAL_WEIGHTING
        options = cls(
            recipe=Recipe(as_loss(loss), bool(offsets), weighting),
            settings=settings,
            chooses_weighting=chooses_weighting,
            missing=checked_missing(missing),
            ordered=checked_order(ordered),
            lam=lam,
            unlisted_zero=unlisted == "zero",
            keep_empty=empty == "keep" and unlisted != "zero",
            validation=validation if lam is None else None,
            **others,
        )
        if empty == "keep" and unlisted == "zero":
            warn('empty="keep" has no effect with unlisted="zero": a row that lists nothing is all zeros.')
        if validation is not None and lam is not None:
            warn('validation= has no effect when lam is given: it judges the search of lam="auto".')
        return _with_usable_order(options)

    def __post_init__(self) -> None:
        one_of(self.duplicates, "duplicates", "error", "mean", "first", "last")
        one_of(self.standardize, "standardize", True, False, None)
        if self.recipe.loss.binary and self.duplicates == "mean":
            raise ValueError(
                "1-bit data cannot be averaged, since the mean of a yes and a no is neither. Pass "
                'duplicates="first" or duplicates="last".'
            )

    @property
    def is_explicit(self) -> bool:
        """Whether the call states the plain nuclear-norm program, which is solved on the data as given."""
        return self.lam is not None and not self.recipe.offsets and self.recipe.count_weighting == 0

    @property
    def sets_wild_aside(self) -> bool:
        """Other losses have their own view of outliers."""
        return self.recipe.loss.quadratic and not (self.unlisted_zero or self.is_explicit)

    @property
    def earlier(self) -> Completion | None:
        """`init`, if it is an earlier fit."""
        return self.settings.init if isinstance(self.settings.init, Completion) else None

    @property
    def first_factors(self) -> Any:
        """`init`, if it is anything else."""
        return None if self.earlier else self.settings.init


def _with_usable_order(options: Options) -> Options:
    """Smoothness is a penalty that fills gaps, and a call that states its program gets that program."""
    has_no_use = options.lam == 0 or options.unlisted_zero
    if options.ordered == "auto":
        return replace(options, ordered=False) if has_no_use or options.is_explicit else options
    if options.ordered and has_no_use:
        cause = "lam=0, which has no penalty" if options.lam == 0 else 'unlisted="zero", which leaves no gaps'
        raise ValueError(f"ordered= cannot be combined with {cause}. Leave one of them out.")
    return options
