"""The examples in the README and the manual. Each page runs from top to bottom in one folder and namespace.

A `python` block runs, unless it needs torch and that is absent. An `sh` block runs if it calls bmfast
and does not install or submit anything.
Other languages, such as `shell` and `text`, are only shown.
"""

import importlib.util
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
CALLS_BMFAST = re.compile(r"(^|\| *|^mpiexec .*)bmfast ", re.MULTILINE)
SETS_UP = re.compile(r"^(make|git|sbatch|srun|#SBATCH)\b|\bpip install\b", re.MULTILINE)


def write_samples():
    """The files that a page may take for granted: ratings.csv, its part-*.csv, pairs.csv and table.csv."""
    random = np.random.default_rng(0)
    stars = 3 + 0.5 * random.normal(size=(60, 2)) @ random.normal(size=(2, 20))
    stars += 0.1 * random.normal(size=stars.shape)
    table = pd.DataFrame(stars.round(2)).rename_axis(index="user", columns="film").add_prefix("film ")
    table = table.where(random.random(stars.shape) < 0.6)
    table.to_csv("table.csv")
    ratings = table.stack().dropna().rename("rating").reset_index()
    ratings.to_csv("ratings.csv", index=False)
    ratings[["user", "film"]].head().to_csv("pairs.csv", index=False)
    for part in range(4):
        ratings[part::4].to_csv(f"part-{part}.csv", index=False)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", sysconfig.get_path("scripts"), prepend=os.pathsep)
    write_samples()
    text = page.read_text(encoding="utf-8")
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if "import torch" in code and not importlib.util.find_spec("torch"):
            continue
        if language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_above + code, str(page), "exec"), namespace)
        elif CALLS_BMFAST.search(code) and not SETS_UP.search(code):
            subprocess.run(["bash", "-euo", "pipefail", "-c", code], check=True, timeout=120)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
