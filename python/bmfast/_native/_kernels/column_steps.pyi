from numpy import ndarray

def extrapolate(
    V: ndarray,
    before: ndarray,
    momentum: float,
    mass: ndarray,
    ahead: ndarray,
    profile: ndarray,
    threads: int,
    /,
) -> None: ...
def directions(
    per_row: ndarray,
    per_column: ndarray,
    centre: ndarray | None,
    V: ndarray,
    GtU: ndarray,
    gradient: ndarray,
    step: ndarray,
    slope_and_curvature: ndarray,
    threads: int,
    /,
) -> float: ...
def move(
    V: ndarray, ahead: ndarray, gradient: ndarray, length: ndarray, step: ndarray, threads: int, /
) -> float: ...
