"""A column that the fit did not use is in no saved file and no pickle, from Python or from a command."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

import bmfast as bm
from bmfast._cli import main
from bmfast.sklearn import TableImputer

N = 24
rng = np.random.default_rng(0)
X = rng.normal(size=(N, 1)) * [1, 2, 1.5, 1] + 0.1 * rng.normal(size=(N, 4))
TABLE = pd.DataFrame(np.where(rng.random(X.shape) < 0.1, np.nan, X), columns=list("abcd"))
TABLE.insert(2, "email", [f"p{k}@example.org" for k in range(N)])
COMMANDS = ["complete --lam 1", "pca --rank 1", "rpca --scale 1", "impute"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE.to_csv("in.csv", index=False)


def run(line):
    result = CliRunner().invoke(main, f"{line} --model m --json", catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def has_addresses(data):
    return any("example.org".encode(encoding) in data for encoding in ("utf-8", "utf-32-le"))


@pytest.mark.parametrize(
    ("job", "options"),
    [
        (bm.complete, {"lam": 1}),
        (bm.weighted_pca, {"rank": 1}),
        (bm.robust_pca, {"scale": 1}),
        (bm.impute, {}),
    ],
)
def test_python_saves_only_the_index(job, options):
    fit = job(TABLE, **options)
    fit.save("m")
    assert not has_addresses(Path("m").read_bytes() + pickle.dumps(fit))


def test_a_pickled_estimator():
    assert not has_addresses(pickle.dumps(TableImputer().fit(TABLE)))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_passes_the_column_through_and_does_not_save_it(command):
    run(f"{command} in.csv -o out.csv")
    assert pd.read_csv("out.csv").email.equals(TABLE.email)
    assert not has_addresses(Path("m").read_bytes())


@pytest.mark.parametrize("command", ["complete --lam 1", "interactions --lam 1 --confidence 1 --rank 1"])
def test_a_long_tables_other_columns(command):
    TABLE.assign(user=np.arange(N) // 4, item=np.arange(N) % 5, b=X[:, 1] ** 2).to_csv("in.csv", index=False)
    run(f"{command} in.csv --columns user,item,b")
    assert not has_addresses(Path("m").read_bytes())


@pytest.mark.parametrize("command", COMMANDS[:3])
def test_the_first_column_or_a_named_one_labels_the_rows(command):
    TABLE.set_index("email").to_csv("first.csv")
    for file in ("first.csv", "in.csv --labels email"):
        assert "rows labelled by email" in run(f"{command} {file}")["read_as"]
        assert bm.load("m").row_labels.tolist() == TABLE.email.tolist()


def test_other_files_are_still_matched_by_the_column():
    numbers, weights = TABLE.drop(columns="email"), rng.uniform(0.2, 5, X.shape)
    TABLE.assign(**dict(zip("abcd", weights.T, strict=True)))[::-1].to_csv("w.csv", index=False)
    pd.DataFrame({"email": TABLE.email, "trait": X[:, 0]})[::-1].to_csv("f.csv", index=False)
    for line, fit in (
        ("pca --weights w.csv --scores s.csv", bm.weighted_pca(numbers, weights=weights, lam=1)),
        ("complete --weights w.csv", bm.complete(numbers, weights=weights, lam=1)),
        ("complete --row-features f.csv", bm.complete(numbers, row_features=X[:, :1], lam=1)),
    ):
        assert run(f"{line} in.csv --lam 1")["objective"] == pytest.approx(fit.objective, rel=2e-4)
        assert not has_addresses(Path("m").read_bytes())
    assert pd.read_csv("s.csv").email.equals(TABLE.email)
