"""The schema covers every class that is saved, and gives away none of the package's private names."""

import dataclasses
import enum
import inspect
import re

import pytest

import bmfast as bm
from bmfast._storage import _schema, _values

CLASSES = _schema.classes()


def test_every_kind_has_a_class():
    assert set(CLASSES) == set(_schema.FIELDS)
    assert len(set(CLASSES.values())) == len(CLASSES)


@pytest.mark.parametrize("kind", [kind for kind in CLASSES if not issubclass(CLASSES[kind], enum.Enum)])
def test_every_field_of_a_class_is_saved(kind):
    """An argument whose name starts with an underscore belongs to the solve, and is not kept."""
    arguments = {name for name in inspect.signature(CLASSES[kind]).parameters if not name.startswith("_")}
    assert set(_schema.FIELDS[kind].values()) >= arguments


def test_every_public_result_and_loss_can_be_saved():
    public = [getattr(module, name) for module in (bm, bm.losses) for name in module.__all__]
    classes = [cls for cls in public if dataclasses.is_dataclass(cls) and not inspect.isabstract(cls)]
    assert {cls for cls in classes if issubclass(cls, bm.Solution | bm.losses.Loss)} <= set(CLASSES.values())


def test_no_name_is_private_or_that_of_a_plain_value():
    assert all(re.fullmatch(r"[a-z][a-z -]+", kind) for kind in _schema.PARTS)
    assert not set(_schema.PARTS) & {"array", "objects", *_values._SIMPLE}
    assert not [name for fields in _schema.FIELDS.values() for name in fields if name.startswith("_")]
