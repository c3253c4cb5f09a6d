"""All defaults at scale

`bm.complete` with no option, run once at each size, on nine tenths of skewed ratings. The error is on the
other tenth, where the noise alone gives 0.5. Times are CPU seconds. The sweeps are in float32.
"""

import bmfast as bm

from ..harness import Trial
from ._defaults import measure_skewed
from ._ratings import skewed

ORDER = 72
THREADS = ("one",)
_SIZES = [(20_000, 5_000, 2_000_000), (63_000, 16_000, 20_000_000)]


def run(trial: Trial) -> None:
    bm.complete(skewed(60, 30, 3000).matrix(), lam=3)  # so that no import is timed
    sizes = trial.size(_SIZES, tiny=[(60, 30, 3000), (90, 40, 6000)])
    (few, short), (many, long) = (measure_skewed(trial, size) for size in sizes)
    trial.figure(
        "Both",
        "ratio of the times",
        long / short,
        at_most=15,
        note=f"for {many / few:.3g} times the ratings",
    )
