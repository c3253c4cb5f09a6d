import json

import numpy as np
import pandas as pd
import pytest

import bmfast as bm


@pytest.mark.parametrize("name", ["wide.csv", "long.csv"])
def test_features_and_validation_come_from_files(run, tables, name):
    truth, seen = tables
    people = pd.DataFrame({"size": truth["a"], "kind": np.where(truth["b"] > 3, "big", "small")})
    people.loc["099"], people.loc["001", "kind"] = (3.5, "big"), None
    people.to_csv("people.csv")
    things = truth[:2].T.add_prefix("x")
    things.to_csv("things.csv")
    held = seen.where(np.random.default_rng(1).random(seen.shape) < 0.2)
    (held if name == "wide.csv" else held.stack().dropna().rename("stars")).to_csv("held.csv")
    flags = "--row-features people.csv --col-features things.csv --validation held.csv"
    summary = json.loads(run(f"complete {name} {flags} --model m --json").stdout)
    expected = bm.complete(seen, row_features=people, col_features=things, validation=held)
    assert summary["features"] == expected.summary()["features"]
    assert summary["held_out_error"] == pytest.approx(expected.held_out_error)

    people[-1:].rename(index={"099": "100"}).to_csv("late.csv")
    run("predict m - --row-features late.csv -o out.csv", stdin="who,what\n099,c\n100,c\n")
    np.testing.assert_allclose(pd.read_csv("out.csv").prediction, expected.predict("099", "c"), rtol=1e-4)
    assert "people.csv" in run(f"complete {name} {flags} -o people.csv", code=1).stderr


def test_a_file_of_features_as_people_save_it(run, tables):
    things = pd.DataFrame({"kind": ["big", "small", "Big"] * 4, "what": list("abcdefghijkl")})
    things.to_csv("things.csv")  # with row numbers, which are no feature
    result = run("complete long.csv --lam 1 --col-features things.csv --json")
    assert "things.csv, lines 2 and 4: 'big' and 'Big'" in result.stderr
    expected = bm.complete(tables[1], lam=1, col_features=things.set_index("what")).objective
    assert json.loads(result.stdout)["objective"] == pytest.approx(expected, rel=2e-4)


def test_a_column_of_numbers_and_words_is_text(run, tables):
    kinds = ["10", "20", "K7A"] * 4
    things = pd.DataFrame({"what": list("abcdefghijkl"), "area": kinds, "size": np.arange(12) / 4})
    things.to_csv("things.csv", index=False)
    facts = json.loads(run("complete long.csv --lam 1 --col-features things.csv --json").stdout)
    expected = bm.complete(tables[1], lam=1, col_features=things.set_index("what")).objective
    assert facts["objective"] == pytest.approx(expected, rel=2e-4)
