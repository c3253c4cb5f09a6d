from numpy import ndarray

def solve(
    values: ndarray,
    weights: ndarray,
    by_columns: bool,
    design: ndarray,
    mass: ndarray,
    penalty: ndarray,
    damping: float,
    x: ndarray,
    threads: int,
    /,
) -> tuple[float, float]: ...
