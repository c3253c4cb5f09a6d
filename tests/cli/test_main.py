import json
import pkgutil
import sys

import pytest

from bmfast import __main__, _cli, _native
from bmfast._cli import complete, main
from bmfast._cli._messages import with_flags


def test_every_module_is_a_command_with_help(run):
    names = main.list_commands(None)
    assert names == [module.name for module in pkgutil.iter_modules(_cli.__path__) if module.name[0] != "_"]
    for name in names:
        assert name in run("--help").stdout
        assert f"Usage: bmfast {name}" in run(f"{name} --help").stdout
    assert "No such command" in run("_options", code=2).stderr


def test_ctrl_c_while_the_command_is_imported(monkeypatch, capsys):
    class Pressed:
        def find_spec(self, *_):
            raise KeyboardInterrupt

    monkeypatch.delattr("bmfast._cli")
    monkeypatch.delitem(sys.modules, "bmfast._cli")
    monkeypatch.setattr(sys, "meta_path", [Pressed()])
    with pytest.raises(SystemExit, match="130"):
        __main__.main()
    monkeypatch.undo()
    assert capsys.readouterr().err == "Interrupted.\n"


def test_info(run):
    assert json.loads(run("info --json").stdout) == _native.describe()
    assert "threads" in run("info").stdout


@pytest.mark.parametrize(
    ("python", "flags"),
    [
        ('Pass duplicates="mean" or standardize=True.', "Pass --duplicates mean or --standardize."),
        ("Raise max_rank, or set tol=1e-3.", "Raise --max-rank, or set --tol 1e-3."),
        ("Try offsets=False or another lam=.", "Try --no-offsets or another --lam."),
        ("The lam of row 'max_rank' in max_time.csv, with rank=3", None),
    ],
)
def test_python_arguments_become_flags(python, flags):
    assert with_flags(python, complete.command) == (flags or python)
