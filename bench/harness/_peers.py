"""Install the peers, and find those that live outside this Python environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from ._cases import ROOT, Case

_HOME = ROOT / "build" / "peers"
_R_PACKAGES = ["r-softimpute", "r-recosystem"]


class Missing(Exception):
    """A peer or a data set is absent. The report says so, and the other measurements go on."""


def _home() -> Path:
    return Path(os.environ.get("BMFAST_PEERS", _HOME))


def isolated_python(name: str) -> str:
    """The interpreter of an environment that a case declares in ISOLATED."""
    if not (_home() / name / "installed").exists():
        raise Missing(f"{name} is not installed")
    return str(_home() / name / "bin" / "python")


def rscript() -> str:
    """The Rscript that BMFAST_RSCRIPT names, else the one installed with the peers, else the path's."""
    for candidate in (os.environ.get("BMFAST_RSCRIPT"), _home() / "r" / "bin" / "Rscript", "Rscript"):
        if candidate and (found := shutil.which(candidate)):
            return found
    raise Missing("R is not installed")


def _attempt(what: str, *commands: list[str]) -> bool:
    print(f"Installing {what}", flush=True)
    done = all(subprocess.run(command).returncode == 0 for command in commands)
    if not done:
        print(f"Could not install {what}; its comparisons will be reported as missing.", flush=True)
    return done


def install(cases: list[Case]) -> None:
    """Install each peer on its own, so that one failure does not cost the others."""
    pip = ["-m", "pip", "install", "--quiet"]
    for peer in sorted({"matplotlib", *(peer for case in cases for peer in case.peers)}):
        _attempt(peer, [sys.executable, *pip, peer])
    for name, requirements in (item for case in cases for item in case.isolated.items()):
        folder = _home() / name
        create = [sys.executable, "-m", "venv", str(folder)]
        if _attempt(name, create, [str(folder / "bin" / "python"), *pip, *requirements]):
            (folder / "installed").touch()
    if "BMFAST_RSCRIPT" in os.environ or (_home() / "r").exists():
        return
    if conda := next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None):
        create = [conda, "create", "--yes", "--quiet", "--prefix", str(_home() / "r")]
        _attempt("the R peers", [*create, "--override-channels", "--channel", "conda-forge", *_R_PACKAGES])
    else:
        print(f"The R peers ({', '.join(_R_PACKAGES)}) come from conda-forge, and need micromamba or conda.")
