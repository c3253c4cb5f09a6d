"""All defaults on 100 million ratings

As in "All defaults at scale", with the shape of the Netflix prize.
"""

from ..harness import Trial
from ._defaults import measure_skewed

ORDER = 73
THREADS = ("one",)


def run(trial: Trial) -> None:
    measure_skewed(trial, trial.size((480_000, 18_000, 120_000_000), tiny=(60, 30, 3000)))
