"""A complaint about one entry of a job's data, which a command can trace to a line of its file."""


class EntryError(ValueError):
    def __init__(self, message: str, entry: int = 0) -> None:
        super().__init__(message)
        self.entry = entry
