import ast
import graphlib
import importlib.util
import pkgutil
import subprocess
import sys
from pathlib import Path

import bmfast._jobs
from bmfast._program import PSD, Pair, Point, Problem, Program

ROOT = Path(bmfast.__file__).parent
# Lowest first, as in docs/architecture.md. A part may import from itself and from those before it.
LAYERS = """
    _warnings _cgroups _memory _objects _checks _team _native _storage _figures _plot
    losses operators
    _data _io _program
    _certificate solvers
    _engine geometry
    _fitting
    _jobs
    _load sklearn compat
    __init__ _cli __main__
"""
BUILDS_ON = {"interactions": "complete", "rpca": "pca"}


def imported_names(path):
    package = ".".join(path.relative_to(ROOT.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{each.name}" for each in node.names]
        yield from names


def imported_parts(path):
    for top, part, *_ in ((*name.split("."), "") for name in imported_names(path)):
        if top == "bmfast":
            yield part if part in LAYERS.split() else "__init__"


def test_imports_run_down_the_layers():
    level = LAYERS.split().index
    upward = [
        f"{path.relative_to(ROOT)} imports {part}"
        for path in ROOT.rglob("*.py")
        for part in imported_parts(path)
        if level(part) > level(path.relative_to(ROOT).parts[0].removesuffix(".py"))
    ]
    assert upward == []


def test_importing_the_package_loads_no_optional_library():
    program = "import sys, bmfast; bmfast.solve; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    ).stdout
    assert not {"pandas", "click", "tqdm", "matplotlib", "sklearn", "mpi4py"} & set(loaded.split())


def test_a_job_imports_only_the_job_that_it_builds_on():
    foreign = [
        f"{path.relative_to(ROOT)} imports {name}"
        for job in ROOT.glob("_jobs/*/")
        for path in job.rglob("*.py")
        for name in imported_names(path)
        if name.startswith("bmfast._jobs.") and name.split(".")[2] not in (job.name, BUILDS_ON.get(job.name))
    ]
    assert foreign == []


def test_programs_are_composed_and_not_subclassed():
    for job in pkgutil.walk_packages(bmfast._jobs.__path__, "bmfast._jobs."):
        importlib.import_module(job.name)
    faces = {bmfast.PSDProblem, bmfast.NuclearProblem, bmfast.ConstrainedProblem}
    assert set(Problem.__subclasses__()) == faces
    assert [cls for base in (Program, *faces) for cls in base.__subclasses__()] == []
    assert {cls.__module__ for cls in Point.__subclasses__()} == {PSD.__module__, Pair.__module__}


def test_the_program_has_no_import_cycle():
    """Imports inside functions, and those for type checking, count too."""
    graph = {
        path.stem: {
            name.split(".")[2] for name in imported_names(path) if name.startswith("bmfast._program.")
        }
        for path in ROOT.glob("_program/*.py")
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(graph)


def test_the_commands_help_loads_no_numerical_library():
    line = [sys.executable, "-X", "importtime", "-m", "bmfast", "--help"]
    result = subprocess.run(line, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "complete" in result.stdout and "click" in loaded and not {"numpy", "scipy", "pandas"} & loaded
