from numpy import ndarray

def add_expectations(
    table: ndarray,
    log_heights: ndarray,
    means: ndarray,
    precisions: ndarray,
    weights: ndarray,
    counts: ndarray,
    sums: ndarray,
    squares: ndarray,
    threads: int,
    /,
) -> float: ...
def conditional_moments(
    table: ndarray,
    log_heights: ndarray,
    means: ndarray,
    precisions: ndarray,
    expected: ndarray,
    variances: ndarray,
    threads: int,
    /,
) -> None: ...
def condition_series(
    table: ndarray,
    depths: ndarray,
    weights: ndarray,
    grams: ndarray,
    filled: ndarray,
    variances: ndarray | None,
    counts: ndarray,
    squares: ndarray | None,
    /,
) -> None: ...
def draw_gaps(
    table: ndarray,
    log_heights: ndarray,
    means: ndarray,
    precisions: ndarray,
    picks: ndarray,
    drawn: ndarray,
    threads: int,
    /,
) -> None: ...
def invert_shifted(packed: ndarray, size: int, log_determinants: ndarray, threads: int, /) -> None: ...
