from numpy import ndarray

def newton_steps(
    packed: ndarray, shared: ndarray, targets: ndarray, damping: float, x: ndarray, threads: int, /
) -> float: ...
