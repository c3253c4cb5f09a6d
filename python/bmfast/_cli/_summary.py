"""What a command reports at its end: aligned lines for people, or JSON for programs."""

import json
import math
from typing import Any

import click
import numpy as np

_SUSPECTS_SHOWN = 3


class Summary:
    """Lines and JSON keys, in the order that they are added."""

    def __init__(self) -> None:
        self._lines: list[tuple[str, str]] = []
        self._facts: dict[str, Any] = {}

    def add(self, label: str, text: str, **facts: Any) -> None:
        """One line, and the keys that say the same in JSON."""
        self._lines.append((label, text))
        self._facts |= facts

    @classmethod
    def of_file(cls, name: str, form: str, read_as: str | None = None, **facts: Any) -> "Summary":
        """One that opens with how the file, and its columns, were understood."""
        summary = cls()
        summary.add("file", f"{name}: {form}", file=form)
        if read_as is not None:
            summary.add("read as", read_as, read_as=read_as, **facts)
        return summary

    def add_lam(self, fit: Any) -> None:
        self.add("lam", f"{fit.lam:.6g}" + " (chosen by held-out error)" * bool(fit.path), lam=fit.lam)

    def add_suspects(self, suspects: Any) -> None:
        if count := len(suspects):
            first = suspects[:_SUSPECTS_SHOWN].to_numpy(object)
            listed = [f"{value:.6g} (row {row}, column {col})" for row, col, value, _ in first]
            text = ", ".join(listed + ["..."] * (count > _SUSPECTS_SHOWN))
            self.add("suspects", f"{count:,} set aside: {text}", suspects=count)

    def add_certificate(self, fit: Any) -> None:
        """The lines that every job's result has."""
        self.add(
            "objective",
            f"{fit.objective:.8g} (lower bound {fit.lower_bound:.8g})",
            objective=fit.objective,
            lower_bound=fit.lower_bound,
        )
        self.add_verdict(fit)

    def add_verdict(self, fit: Any) -> None:
        """The gap, and whether it is certified."""
        self.add("gap", f"{fit.gap:.2g}", gap=fit.gap)
        status = fit.status.name.lower()
        verdict = "yes" if fit.certified else f"no ({status.replace('_', ' ')})"
        self.add("certified", verdict, certified=fit.certified, status=status, message=fit.message)
        self.add("bound covers", fit.bound_covers, bound_covers=fit.bound_covers, bound_rank=fit.bound_rank)

    def show(self, *, as_json: bool = False, err: bool = False) -> None:
        if as_json:
            click.echo(json.dumps({key: _plain(value) for key, value in self._facts.items()}), err=err)
            return
        width = max(len(label) for label, _ in self._lines)
        click.echo("\n".join(f"{label:{width}}  {text}" for label, text in self._lines), err=err)


def _plain(value: Any) -> Any:
    """A value that JSON can hold. It has no infinity, so a bound that is absent is null."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
