"""Read the records of format version 1, which were named after that release's own classes and fields."""

from dataclasses import replace
from typing import Any

_SAME_WORD = ("labels", "cells", "form", "layout", "units", "model", "predictor", "progress", "checkpoint")
# The parts' kinds by their old class names. A public class has only lost the name of its package.
_KINDS = {
    "WideFrame": "wide table",
    "RowRule": "row penalty",
    "Recipe": "program",
    "Choices": "options",
    "HeldOut": "held-out cells",
    "Path": "search",
    "Step": "search step",
} | {name.title(): name for name in _SAME_WORD}
_RENAMED = {
    "layout": {"rows": "row_labels", "cols": "col_labels", "frame": "frame_shape"},
    "options": {"recipe": "program"},
    "checkpoint": {"data": "fingerprint"},
}
_PROOF_AT_ONE_RANK = "the SVD under separable weights, among fits of this rank"


def upgraded(tag: str, content: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """The kind and the fields that a record has in the present format."""
    package, _, name = tag.partition(".")
    kind = tag if package == "losses" else _KINDS.get(name, name)
    fields = {_RENAMED.get(kind, {}).get(old, old.lstrip("_")): value for old, value in content.items()}
    if fields.get("proof") == _PROOF_AT_ONE_RANK:
        fields["bound_rank"] = len(fields["singular_values"])
    if kind == "program":
        del fields["unlisted_zero"]
    if kind == "predictor":
        # With unlisted zeros, the counts were those of the listed cells alone.
        fields["popularity"] = fields["col_counts"]
        if fields.pop("unlisted_zero"):
            fields["cells"] = replace(fields["cells"], unlisted_zero=True)
            fields["row_counts"], fields["col_counts"] = fields["cells"].counts()
    return kind, fields
