import numpy as np
import pandas as pd
import pytest

import bmfast as bm


@pytest.fixture(scope="package")
def people():
    """A table with every kind of column, all driven by two hidden traits, and the same with gaps."""
    rng, count = np.random.default_rng(0), 500
    a, b = rng.normal(size=(2, count))

    def noisy(trait):
        return trait + 0.25 * rng.normal(size=count)

    full = pd.DataFrame(
        {
            "height": 170 + 10 * noisy(a),
            "weight": (70 + 9 * noisy(a) + 4 * b).astype(np.float32),
            "income": np.exp(10 + 0.7 * noisy(b)),
            "percent": (70 + 30 * noisy(b)).clip(0, 100),
            "visits": pd.array(np.rint(4 + 1.5 * noisy(b)).clip(0), dtype="UInt8"),
            "tall": pd.array(noisy(a) > 0, dtype="boolean"),
            "flag": (noisy(b) > 0.3).astype(float),
            "size": pd.cut(noisy(a), [-9, -1, 0, 1, 9], labels=["S", "M", "L", "XL"]),
            "team": pd.Categorical(
                np.array(["red", "green", "blue"])[np.argmax([noisy(a), noisy(b), -a - b], axis=0)]
            ),
            "region": np.where(noisy(b) > 0, "north", "south"),
        }
    ).set_axis(pd.Index([f"p{k}" for k in range(count)], name="who"))
    return full, full.mask(rng.random(full.shape) < 0.2)


@pytest.fixture(scope="package")
def fit(people):
    return bm.impute(people[1])
