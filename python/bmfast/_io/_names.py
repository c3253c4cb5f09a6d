"""The column names by which people say what a column is."""

import re

from ._table import name_key

ROW_NAMES = ("user", "customer", "row", "document", "doc", "source", "from", "i")
COLUMN_NAMES = (
    "item",
    "movie",
    "film",
    "product",
    "book",
    "column",
    "col",
    "term",
    "word",
    "target",
    "to",
    "j",
)
VALUE_NAMES = ("rating", "value", "score", "count", "weight", "distance")
_LABEL_NAMES = (
    "id",
    "index",
    "name",
    "label",
    "code",
    "zip",
    "year",
    "date",
    "timestamp",
    "sample",
    "subject",
)


def stem(name: str) -> str:
    """A name less case, punctuation and a closing "id": userId and User_ID are both "user"."""
    key = name_key(name)
    return key.removesuffix("id") or key


def is_usual_name(name: str) -> bool:
    """Whether a cell is far more likely a column's name than a label in it."""
    return len(name) > 1 and stem(name) in (*ROW_NAMES, *COLUMN_NAMES, *VALUE_NAMES, *_LABEL_NAMES)


def names_labels(name: str) -> bool:
    """Whether whole numbers under this name identify things, rather than measure them."""
    if re.search(r"([\W_](?i:id|code)|[a-z]I[dD])$", name):
        return True
    return len(name) > 1 and stem(name) in (*ROW_NAMES, *COLUMN_NAMES, *_LABEL_NAMES)
