import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import bmfast as bm

FIXED = "--lam 6 --confidence 2 --rank none --tol 1e-7"


@pytest.fixture
def log(tmp_path):
    rng = np.random.default_rng(0)
    users = rng.integers(80, size=900)
    songs = 4 * rng.integers(12, size=900) + users % 4
    log = pd.DataFrame(
        {"user": [f"{k:03}" for k in users], "item": [f"s{k}" for k in songs], "plays": users % 3 + 1}
    )
    log.to_csv(tmp_path / "log.csv", index=False)
    return log


def table(result):
    return pd.read_csv(io.StringIO(result.stdout), dtype={"row": str})


def test_it_reports_the_ranking_and_writes_each_user_s_best(run, log):
    facts = json.loads(run("interactions log.csv -o best.csv --plot fit.png --json").stdout)
    assert facts["ndcg"] > 2 * facts["popularity_ndcg"] > 0
    assert facts["shape"] == [80, 48] and facts["lam"] == pytest.approx(bm.interactions(log).lam, rel=0.7)
    best = pd.read_csv("best.csv").groupby("row").head(1)
    assert len(best) == 80 and np.mean(best.column.str[1:].astype(int) % 4 == best.row % 4) > 0.9
    assert "popularity gets" in run("interactions log.csv --rank 4").stdout


def test_every_kind_of_file_gives_the_library_s_objective(run, log):
    log.loc[log.index.repeat(log.plays), ["user", "item"]].to_csv("clicks.csv", index=False)
    log.assign(day="Monday").to_csv("wider.csv", index=False)
    log.to_csv("numbered.csv")
    cells = log.user.astype(int), log.item.str[1:].astype(int)
    mmwrite("log.mtx", sparse.coo_array((log.plays, cells)))
    expected = bm.interactions(log, lam=6, confidence=2, rank=None, tol=1e-7).objective
    for source in ("log.csv", "clicks.csv", "wider.csv --columns user,item,plays", "numbered.csv", "log.mtx"):
        facts = json.loads(run(f"interactions {source} {FIXED} --json").stdout)
        assert facts["certified"] and facts["objective"] == pytest.approx(expected, rel=1e-6)


def test_a_model_without_observations_serves_as_the_whole_one(run, log):
    run(f"interactions log.csv {FIXED} --model whole")
    run(f"interactions log.csv {FIXED} --model served --without-observations")
    log[log.user == "007"].assign(user="visitor", day=1).to_csv("new.csv", index=False)
    expected = table(run("recommend whole 007 -n 3"))
    for line in ("served 007 --exclude log.csv", "served --new new.csv"):
        result = run(f"recommend {line} -n 3")
        np.testing.assert_allclose(table(result).score, expected.score, atol=1e-3)
        assert not result.stderr
    assert "holds no observations" in run("recommend served 007").stderr
    assert len(table(run("recommend whole 007 -n 99 --include-seen"))) == 48


def test_features_and_validation_come_from_files(run, log):
    log[:700].to_csv("early.csv", index=False)
    log[700:].to_csv("late.csv", index=False)
    pd.DataFrame({"item": [f"s{k}" for k in range(52)], "genre": list("abcd") * 13}).to_csv(
        "genres.csv", index=False
    )
    run("interactions early.csv --validation late.csv --col-features genres.csv --model m")
    assert bm.load("m").recommend("007", 1, candidates=["s48", "s49", "s50", "s51"]).column[0] == "s51"


def test_mistakes_name_the_line_or_the_flag(run, log):
    log.assign(plays=np.where(log.index == 4, -1, 1)).to_csv("refund.csv", index=False)
    assert "refund.csv, line 6" in run("interactions refund.csv", code=1).stderr
    for third in ("2024-01-05", 1_700_000_000 + log.index):
        log.assign(plays=third).to_csv("timed.csv", index=False)
        assert "--columns" in run("interactions timed.csv", code=1).stderr
    log[["user", "item"]].assign(user="u" + log.user).set_axis(["who", "what"], axis=1).to_csv(
        "a.csv", index=False
    )
    assert json.loads(run(f"interactions a.csv {FIXED} --json").stdout)["shape"] == [80, 48]
    Path("b.csv").write_text("who,what\n" + "ann,x\nbob,y\nann,y\nbob,z\n" * 2)
    assert "pass --header" in run(f"interactions b.csv {FIXED}").stderr
    assert "--model" in run("interactions log.csv --without-observations", code=2).stderr


def test_a_log_is_read_by_its_names(run, log):
    timed = pd.DataFrame(
        {"timestamp": 1_600_000_000 + 37 * log.index, "visitorid": log.user, "itemid": log["item"]}
    )
    timed.to_csv("timed.csv", index=False)
    assert "seems to hold times" in run("interactions timed.csv", code=1).stderr
    log[["plays", "item", "user"]].to_csv("turned.csv", index=False)
    assert json.loads(run(f"interactions turned.csv {FIXED} --json").stdout)["shape"] == [80, 48]


def test_crosstabs_and_baskets_are_named_and_the_advice_works(run, log):
    pairs = log[["user", "item"]].drop_duplicates()
    pd.crosstab(pairs.user, pairs["item"]).to_csv("wide")
    baskets = pairs.groupby("user")["item"].agg(list)
    Path("ragged").write_text("".join(",".join(items) + "\n" for items in baskets))
    pd.DataFrame(baskets.tolist()).to_csv("padded", header=False, index=False)
    expected = bm.interactions(pairs.assign(n=1), lam=6, confidence=2, rank=None, tol=1e-7).objective
    for name, layout in (("wide", "wide"), ("ragged", "baskets"), ("padded", "baskets")):
        assert f"--layout {layout}" in run(f"interactions {name}", code=1).stderr
        facts = json.loads(run(f"interactions {name} --layout {layout} {FIXED} --json --model m").stdout)
        assert facts["objective"] == pytest.approx(expected, rel=1e-6)
        assert len(table(run(f"recommend m --new {name} --layout {layout} -n 1"))) > 70


def test_a_crosstabs_margins_are_no_user_and_no_item(run, log):
    pd.crosstab(log.user, log.item, margins=True).to_csv("crosstab.csv")
    done = run(f"interactions crosstab.csv --layout wide {FIXED} --json")
    assert json.loads(done.stdout)["shape"] == [log.user.nunique(), log.item.nunique()]


def test_a_crosstabs_users_may_stand_last_and_a_closing_separator_is_no_item(run, log):
    counts = pd.crosstab(pd.factorize(log.user)[0] + 100, log.item)
    counts.assign(user=counts.index).to_csv("crosstab.csv", index=False, lineterminator=",\n")
    done = run(f"interactions crosstab.csv --layout wide {FIXED} --json")
    assert json.loads(done.stdout)["shape"] == list(counts.shape)


def test_lists_of_items_in_one_cell_are_refused(run, log):
    log.groupby("user").item.agg(",".join).to_csv("lists.csv")
    assert "give each its own line" in run(f"interactions lists.csv {FIXED}", code=1).stderr


def test_marks_in_a_crosstab_are_not_called_gaps(run, log):
    (pd.crosstab(log.user, log.item) > 0).replace({True: "x", False: ""}).to_csv("marks.csv")
    said = run("interactions marks.csv --layout wide", code=1).stderr
    assert "numbers are needed" in said and "--missing" not in said
