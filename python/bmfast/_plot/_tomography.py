"""A state at a glance: the real and imaginary parts of its density matrix, and its eigenvalues."""

from typing import Any

import numpy as np

from .._figures import new_figure
from ._solution import verdict

_MOST_CELLS = 64  # on a side; beyond this, one entry could be lost between two pixels
_MOST_TICKS = 16


def draw(fit: Any) -> Any:
    qubits = f"{fit.qubits} qubit{'s' * (fit.qubits > 1)}"
    figure, axes = new_figure(3, f"{qubits}, rank {fit.rank}, purity {fit.purity:.3f}: {verdict(fit)}")
    rho = fit.density_matrix()
    side, reach = len(rho), np.abs(rho).max()
    ticks = range(0, side, 1 if side <= _MOST_TICKS else side // 8)
    names = [f"{tick:0{fit.qubits}b}" for tick in ticks]
    for panel, part, title in zip(axes, (rho.real, rho.imag), ("Real part", "Imaginary part"), strict=False):
        edges = (-0.5, side - 0.5, side - 0.5, -0.5)
        image = panel.imshow(_extremes(part), cmap="RdBu_r", vmin=-reach, vmax=reach, extent=edges)
        panel.set_title(title if side <= _MOST_CELLS else f"{title}, largest in each block")
        panel.set_xticks(ticks, names, rotation=90, fontsize="x-small", family="monospace")
        panel.set_yticks(ticks, names, fontsize="x-small", family="monospace")
    figure.colorbar(image, ax=axes[1])
    axes[2].bar(np.arange(1, fit.rank + 1), fit.singular_values)
    axes[2].set(xlabel="eigenvector", ylabel="probability", title="Eigenvalues", ylim=(0, 1))
    axes[2].locator_params(axis="x", integer=True, min_n_ticks=1)
    return figure


def _extremes(part: np.ndarray) -> np.ndarray:
    cells = min(len(part), _MOST_CELLS)
    blocks = part.reshape(cells, len(part) // cells, cells, -1)
    high, low = blocks.max(axis=(1, 3)), blocks.min(axis=(1, 3))
    return np.where(high > -low, high, low)
