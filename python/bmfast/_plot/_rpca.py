"""A robust PCA at a glance: the data, its two parts, and the spectrum."""

from typing import Any

import numpy as np

from .._figures import new_figure
from ._solution import name_features, spectrum_panel, verdict

_MOST_LINES = 1000  # of a table, on each side: more than the picture has pixels
_FULL_COLOUR = 10  # scales. The largest outlier would leave the others too pale to see


def draw(fit: Any) -> Any:
    """The figure. Of a stack, it shows the frame with the most outliers."""
    title = f"{fit.shape[0]:,} x {fit.shape[1]:,}, rank {fit.rank}, {fit.outlier_share:.1%} outliers"
    figure, axes = new_figure(4, f"{title}: {verdict(fit)}")
    frame, name = fit.layout.frame or (), "Data"
    if len(frame) > 1:
        row = int(np.count_nonzero(np.abs(fit.data - fit.U @ fit.V.T) > fit.threshold, axis=1).argmax())
        # Colour channels are averaged.
        parts = [part.reshape(*frame[:2], -1).mean(axis=2) for part in (fit.data[row], fit.V @ fit.U[row])]
        style: dict[str, Any] = {"aspect": "equal"}
        name = f"Frame {row}"
    else:
        rows, cols = (slice(None, None, -(-side // _MOST_LINES)) for side in fit.shape)
        parts = [fit.data[rows, cols], fit.U[rows] @ fit.V[cols].T]
        extent = -0.5, fit.shape[1] - 0.5, fit.shape[0] - 0.5, -0.5
        style = {"aspect": "auto", "interpolation": "nearest", "extent": extent}
    data, low_rank = parts
    if fit.centers is not None and len(frame) < 2:  # or the columns' levels and units would hide all else
        units = fit.units[cols] if fit.standardized else 1.0
        data, low_rank = ((part - fit.centers[cols]) / units for part in parts)
        name = "Data, standardised" if fit.standardized else "Data, centred"
    shades = {"cmap": "gray" if len(frame) > 1 else "viridis", "vmin": low_rank.min(), "vmax": low_rank.max()}
    reach = float(np.nanmax(np.abs(data - low_rank), initial=fit.scale))
    if len(frame) < 2:
        reach = min(reach, _FULL_COLOUR * fit.scale)
    pictures = [
        (name, data, shades),
        ("Low-rank part", low_rank, shades),
        ("Outliers", data - low_rank, {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach}),
    ]
    for panel, (heading, values, colours) in zip(axes, pictures, strict=False):
        figure.colorbar(panel.imshow(values, **style, **colours), shrink=0.8)
        panel.set(title=heading)
        if len(frame) > 1:
            panel.set_axis_off()
        else:
            panel.set(ylabel="sample")
            name_features(panel, fit)
    spectrum_panel(axes[-1], fit)
    return figure
