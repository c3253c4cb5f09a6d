from numpy import ndarray

class Catalogue:
    def __init__(self, items: ndarray, /) -> None: ...
    def best(
        self,
        queries: ndarray,
        starts: ndarray,
        ends: ndarray,
        excluded: ndarray,
        allowed: ndarray | None,
        found: ndarray,
        scores: ndarray,
        threads: int,
        /,
    ) -> None: ...
