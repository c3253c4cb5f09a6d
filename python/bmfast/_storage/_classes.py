"""The tags under which the package's own dataclasses, named tuples and enums are saved.

A tag is "<area>.<ClassName>", such as "losses.Squared" or "complete.Completion", where the area is the job or
the top-level package. A class can therefore move between its area's files. One that is renamed, or leaves its
area, keeps old files readable by setting `_saved_as: ClassVar[str]` to its old tag.
"""

import dataclasses
import enum
import sys
from typing import Any

# The data that a result was fitted to, as the solver holds it.
_NEVER_SAVED = {"_problem", "_factor"}


class UnknownTag(Exception):
    """A file names a class, a field or a kind of value that this version lacks."""


def is_own(cls: type) -> bool:
    """Whether this is a class of the package that is saved field by field, or by its value."""
    plain = dataclasses.is_dataclass(cls) or issubclass(cls, enum.Enum) or hasattr(cls, "_fields")
    return plain and cls.__module__.startswith("bmfast.")


def tag_of(cls: type) -> str:
    area = cls.__module__.removeprefix("bmfast.").removeprefix("_jobs.").split(".")[0]
    if area in ("_data", "_model"):  # their classes keep the tags of the released files
        area = "samples" if cls.__module__.endswith("._samples") else "complete"
    return vars(cls).get("_saved_as", f"{area.lstrip('_')}.{cls.__name__}")


def saved_fields(cls: Any) -> list[str]:
    """The constructor arguments that are saved."""
    if not dataclasses.is_dataclass(cls):
        return list(cls._fields)
    return [field.name for field in dataclasses.fields(cls) if field.init and field.name not in _NEVER_SAVED]


def own_classes() -> dict[str, Any]:
    """The classes of the modules imported so far, by tag. A file can choose among these and no others."""
    modules = [module for name, module in sys.modules.copy().items() if name.startswith("bmfast.")]
    members = (member for module in modules for member in vars(module).values())
    return {tag_of(cls): cls for cls in members if isinstance(cls, type) and is_own(cls)}
