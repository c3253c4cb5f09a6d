import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def truth():
    """A 60 x 12 matrix of rank 2, plus a level and noise."""
    rng = np.random.default_rng(1)
    return 3 + rng.normal(size=(60, 2)) @ rng.normal(size=(2, 12)) + 0.1 * rng.normal(size=(60, 12))


@pytest.fixture
def matrix(truth):
    """`truth` with 30% gaps, and one observed zero."""
    matrix = np.where(np.random.default_rng(2).random(truth.shape) < 0.3, np.nan, truth)
    matrix[0, 0] = 0.0
    return matrix


@pytest.fixture
def frame(matrix):
    return pd.DataFrame(matrix, [f"r{i:02}" for i in range(60)], [f"c{j:02}" for j in range(12)])


@pytest.fixture
def long(frame):
    lines = frame.rename_axis("user").reset_index().melt("user", var_name="film", value_name="stars")
    return lines.dropna().sample(frac=1, random_state=0)
