"""Find the case files and read what they declare."""

import importlib
import inspect
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[2]


@dataclass(frozen=True)
class Case:
    name: str
    title: str
    method: str
    run: Callable[[Any], None]
    order: int
    job: str | None
    threads: tuple[str, ...]
    peers: list[str]
    isolated: dict[str, list[str]]


def case_names() -> list[str]:
    found = pkgutil.iter_modules([str(ROOT / "bench" / "cases")])
    return sorted(module.name for module in found if not module.name.startswith("_"))


def load_case(name: str) -> Case:
    module = importlib.import_module(f"bench.cases.{name}")
    title, _, method = (inspect.getdoc(module) or name).partition("\n")
    return Case(
        name=name,
        title=title.rstrip("."),
        method=method.strip(),
        run=module.run,
        order=getattr(module, "ORDER", 50),
        job=getattr(module, "JOB", None),
        threads=getattr(module, "THREADS", ("one", "all")),
        peers=getattr(module, "PEERS", []),
        isolated=getattr(module, "ISOLATED", {}),
    )
