"""Draw the README's picture: two jobs, with their defaults, on made-up data whose truth is known."""

import sys

import numpy as np
from matplotlib.figure import Figure

import bmfast as bm

rng = np.random.default_rng(0)
y, x = np.mgrid[-1:1:90j, -1.5:1.5:135j]
truth = np.sin(4 * x) * np.cos(3 * y) + 2 * np.exp(-6 * (x - 0.4) ** 2 - 6 * y**2) + x * y
noisy = truth + 0.05 * rng.standard_normal(truth.shape)
gapped = np.where(rng.random(truth.shape) < 0.8, np.nan, noisy)
spiked = np.where(rng.random(truth.shape) < 0.1, rng.uniform(-8, 8, truth.shape), noisy)
filled, split = bm.complete(gapped), bm.robust_pca(spiked)

panels = {
    "80% of the cells are missing": gapped,
    f"complete: {filled.status}, rank {filled.rank}": filled.filled(),
    "10% of the cells are outliers": spiked,
    f"robust_pca: {split.status}, rank {split.rank}": split.low_rank(),
}
figure = Figure(figsize=(11, 2.15), layout="constrained")
for axes, (title, matrix) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
    axes.imshow(matrix, vmin=truth.min(), vmax=truth.max(), interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])
figure.savefig(sys.argv[1], dpi=100)
