"""docs/api.md pins every public name and signature. After adding one, run this file to rewrite it."""

import dataclasses
import enum
import functools
import importlib
import inspect
import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
MODULES = [
    "",
    ".operators",
    ".losses",
    ".solvers",
    ".geometry",
    ".sklearn",
    ".compat.cvxpy",
    ".compat.fancyimpute",
    ".compat.implicit",
    ".compat.qiskit",
]
# Members of public classes through which the package's own parts talk. They are not supported.
INTERNAL = {
    "Function": "approximate_hessian as_complex at count_measurements domain_distance held hessian_grams "
    "on_cells parts scaled stand_in stated_constraints stated_multipliers tail_reach with_facts",
    "Operator": "approximate_normal arrange as_stated checked_measurements count_distinct first_repeat "
    "from_stated fused_gradients fused_hessian_vector grams orient products restore sized_for sorted_cells "
    "column_counts pattern rough_grams stored_rows subset takes_complex with_real_matrices",
    "Problem": "f lam program shape size trace_bound",
    "BMFAST": "apply cite import_solver invert name solve_via_data supports_quad_obj",
    "Solver": "fallback improve with_spares",
    "Loss": "coded_values dual_excess error_spread falling_side floor_power held_out_error kernel_spec "
    "possible_ends rounded typical_sizes",
    "Completion": "choices held_out predictor row_rule",
    "Components": "layout",
    "WeightedPCA": "design fences gap_rule spreads typical_weights wild without_rows",
    "RobustPCA": "data design without_rows",
    "Imputation": "array_dtype ensemble gap_counts missing table threads wild",
}
INTRODUCTION = """# API reference

Everything here is supported in all later releases; anything else is private. `help()` on a name gives its
parameters and an example. `**options` are those of `solve`: `tol`, `max_rank`, `solver`, `init`, `seed`,
`threads`, `max_time`, `progress` and `callback`. Result classes are made by the jobs, not called.
"""
# Written out here, because torch is too large for every test run to install.
TORCH = """## `bmfast.compat.torch`

- `as_function(problem)`\x20\x20
  The factored objective, as a function of a factor tensor that autograd can differentiate twice.
"""


def signature(function):
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name not in ("self", "cls")
    ]
    return str(inspect.Signature(parameters))


def first_sentence(thing):
    paragraph = " ".join((inspect.getdoc(thing) or "").split("\n\n")[0].split())
    return re.split(r"(?<=\.) (?=[A-Z`])", paragraph)[0].replace("|", r"\|").replace("*", r"\*")


def members(cls, published):
    """Those that the class, or a private base of ours, defines."""
    if issubclass(cls, enum.Enum):
        return [each.value for each in cls]
    found = dict.fromkeys(getattr(cls, "_fields", ()), "")
    for base in cls.__mro__:
        if base is not cls and (base in published or not base.__module__.startswith("bmfast")):
            break
        if dataclasses.is_dataclass(base):
            found |= {each.name: "" for each in dataclasses.fields(base) if each.name in base.__annotations__}
        for name, member in vars(base).items():
            if isinstance(member, property | functools.cached_property):
                found.setdefault(name, "")
            elif inspect.isfunction(member) or isinstance(member, classmethod | staticmethod):
                found.setdefault(name, signature(getattr(cls, name)))
    hidden = {name for base in cls.__mro__ for name in INTERNAL.get(base.__name__, "").split()}
    shown = (name for name in found if name not in hidden and not re.match(r"_|set_.*_request", name))
    return [name + found[name] for name in shown]


def is_called(cls):
    is_record = hasattr(cls, "_fields") or dataclasses.is_dataclass(cls)
    is_setting = cls.__module__.split(".")[1] in ("losses", "solvers")
    return is_setting or not (is_record or issubclass(cls, enum.Enum | Warning))


def reference():
    modules = [importlib.import_module(f"bmfast{name}") for name in MODULES]
    published = [getattr(module, name) for module in modules for name in module.__all__]
    lines = [INTRODUCTION]
    for module in modules:
        lines += [f"## `{module.__name__}`\n"]
        for name in sorted(module.__all__, key=lambda name: (name[0].isupper(), name)):
            thing = getattr(module, name)
            if inspect.ismodule(thing):
                continue
            is_class = inspect.isclass(thing)
            call = signature(thing) if not is_class or is_called(thing) else ""
            lines += [f"- `{name}{call}`  \n  {first_sentence(thing)}"]
            if is_class and (own := members(thing, published)):
                lines[-1] += "  \n  Has " + ", ".join(f"`{each}`" for each in own) + "."
        lines += [""]
    return "\n".join([*lines, TORCH])


def test_public_names_and_signatures_are_those_of_the_reference():
    assert reference() == PAGE.read_text(encoding="utf-8")


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
