"""A complaint about particular entries of a job's data, which a command can trace to lines of its file."""


class ObservationError(ValueError):
    """`positions` are the rows of the input that are at fault, from 0.

    With `in_weights`, the fault is in the weights or error bars, which may have a file of their own.
    """

    def __init__(self, cause: str, advice: str, positions: tuple[int, ...], in_weights: bool = False) -> None:
        super().__init__(cause, advice, positions, in_weights)
        self.cause, self.advice, self.positions, self.in_weights = cause, advice, positions, in_weights

    def __str__(self) -> str:
        return f"{self.cause[:1].upper()}{self.cause[1:]}. {self.advice}".rstrip()

    def at(self, place: str) -> ValueError:
        """The same complaint, after the name of a file and its lines."""
        return ValueError(f"{place}: {self.cause}. {self.advice}".rstrip())
