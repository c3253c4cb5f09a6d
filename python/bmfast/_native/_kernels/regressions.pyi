from numpy import ndarray

def solve(
    values: ndarray,
    weights: ndarray,
    single_values: ndarray | None,
    single_weights: ndarray | None,
    by_columns: bool,
    design: ndarray,
    mass: ndarray,
    penalty: ndarray,
    damping: float,
    x: ndarray,
    threads: int,
    /,
) -> tuple[float, float, int]: ...
def solve_chain(
    starts: ndarray,
    columns: ndarray,
    weights: ndarray,
    design: ndarray,
    ridges: ndarray,
    links: ndarray | None,
    linked: ndarray,
    x: ndarray,
    stretch: int,
    threads: int,
    /,
) -> None: ...
