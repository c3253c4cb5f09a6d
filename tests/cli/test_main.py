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


@pytest.mark.parametrize("command", ["complete --lam 1", "pca --rank 2 --starts 1", "rpca --tol 0.1"])
def test_a_code_is_refused_until_missing_says_what_it_is(run, tables, command):
    tables[1].fillna(-999).to_csv("coded.csv")
    message = run(f"{command} coded.csv", code=1).stderr
    assert "pass --missing -999" in message and 'pass --missing ""' in message
    for code, observed in (("-999", tables[1].count().sum()), ('""', tables[1].size)):
        assert json.loads(run(f"{command} coded.csv --missing {code} --json").stdout)["observed"] == observed
