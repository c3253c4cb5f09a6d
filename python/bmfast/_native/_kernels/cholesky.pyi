from numpy import ndarray

def newton_steps(
    packed: ndarray, shared: ndarray, pulls: ndarray, damping: float, x: ndarray, threads: int, /
) -> float: ...
