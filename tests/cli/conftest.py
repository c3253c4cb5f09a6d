import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from bmfast._cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command line in an empty folder, and check its exit code."""
    monkeypatch.chdir(tmp_path)

    def run_command(line, code=0, stdin=None):
        result = CliRunner().invoke(main, line, input=stdin, catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return run_command


@pytest.fixture
def tables(tmp_path):
    """The true matrix, and the 70% of it that wide.csv and long.csv hold."""
    random = np.random.default_rng(0)
    truth = pd.DataFrame(
        (3 + random.normal(size=(30, 2)) @ random.normal(size=(2, 12))).round(3),
        index=pd.Index([f"{k:03}" for k in range(30)], name="who"),
        columns=pd.Index(list("abcdefghijkl"), name="what"),
    )
    seen = truth.where(random.random(truth.shape) < 0.7)
    seen.to_csv(tmp_path / "wide.csv")
    seen.stack().dropna().rename("stars").to_csv(tmp_path / "long.csv")
    return truth, seen
