"""Word counts with all defaults

The AP counts (2,246 articles x 10,473 words, with unlisted zeros) under the Poisson loss, run once and timed
in CPU seconds. The deviance is that on the search's own held-out cells. The targets come from the first
release, which was still searching after 209 s: that time, and the least deviance that it had reached on the
same cells, at rank 260. The sweeps are in float32.
"""

import scipy.io
import scipy.sparse

from ..harness import Trial
from ._defaults import timed_fit

ORDER = 74
THREADS = ("one",)


def run(trial: Trial) -> None:
    if trial.tiny:
        counts = scipy.sparse.random(60, 40, density=0.2, random_state=0).ceil()
    else:
        counts = scipy.io.mmread(trial.data("ap-news-counts/matrix.mtx.gz"))
    fit, seconds, note = timed_fit(counts, loss="poisson", unlisted="zero")
    trial.figure("AP counts", "seconds", seconds, at_most=209, holds=fit.certified, note=note)
    trial.figure("AP counts", "held-out deviance", fit.summary()["held_out_error"], at_most=0.10766)
