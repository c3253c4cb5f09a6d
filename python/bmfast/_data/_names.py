"""The column names by which people say what a column is. Only text is a name."""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any


def _listed(names: str) -> frozenset[str]:
    return frozenset(names.split())


# Those of a long table's three columns.
ROW_NAMES = _listed(
    "user customer visitor member client listener reader viewer row document doc source from i"
)
COLUMN_NAMES = _listed("item movie film product sku book song track artist column col term word target to j")
VALUE_NAMES = _listed("rating value score count weight distance")

# Whole numbers under these names say who or what a row is about.
_IDENTIFIERS = _listed(
    "id uuid guid rownames rowname index name subject subj patient participant respondent person user "
    "customer visitor item movie film sku firm clinic hospital store station site sample isbn ssn cusip "
    "idno individual cluster batch seqn mrn"
)
# Under these they may do so, or may count something.
_NUMBERED = _listed("account acct case employee household obs phone row student telephone")
_SERIAL_ENDINGS = _listed("key no nr num number serial")
# Under these, or a name that ends in one, they stand for levels.
_CODES = _listed(
    "code zip zipcode postcode fips category type label region district county country state race "
    "ethnicity occupation industry group"
)
_WORD, _HUMP = re.compile(r"[^\W_]+"), re.compile(r"(?<=[a-z])(?=[A-Z])")
_NUMBER = re.compile(r"[1-9]\d*")
_WORDS_IN_ID = re.compile(
    r"(acid|lipid|aid|oid|valid|grid|fluid|solid|liquid|rapid|humid|hybrid|covid|madrid|orchid|aphid|morbid"
    r"|resid|kid|bid|^mid|^did|^rid|^lid|^arid)$"
)
_YEARS = _listed("year yr jahr année annee año ano anno jaar")
# The length of each in days, where it is fixed.
TIME_UNITS = {
    **dict.fromkeys(_YEARS, 365.25),
    **dict.fromkeys(["quarter", "qtr"], 365.25 / 4),
    **dict.fromkeys(["month", "mnth", "monat", "mois", "mes"], 365.25 / 12),
    "week": 7.0,
    "day": 1.0,
    **dict.fromkeys(["hour", "hr"], 1 / 24),
    "minute": 1 / 1440,
    "second": 1 / 86400,
}
_TIMES = _listed(
    "t time date datetime timestamp period wave step round yyyymm yyyymmdd datum fecha zeit"
).union(TIME_UNITS)


@functools.lru_cache(maxsize=1)  # each name is asked several questions in a row
def words_of(name: Any) -> list[str]:
    """The words of a name in lower case: userId and User_ID are both ["user", "id"]."""
    if not isinstance(name, str):
        return []
    return _WORD.findall(_HUMP.sub(" ", name).casefold())


def for_each_name(question: Callable[[Any], Any], names: Iterable[Any]) -> list[Any]:
    """The answer for each name. Those that differ only in a number, like gene 1 and gene 2, share one."""
    families = [_NUMBER.sub("1", name) if isinstance(name, str) else None for name in names]
    answers = {family: question(family) for family in set(families)}
    return [answers[family] for family in families]


def stem(name: Any) -> str:
    """A name less case, punctuation and a closing "id": userId, userid and User_ID are all "user"."""
    joined = "".join(words_of(name))
    return joined.removesuffix("id") or joined


def is_blank(name: Any) -> bool:
    """Whether this is the name of the row numbers that R and pandas write."""
    return isinstance(name, str) and name.strip() in ("", "Unnamed: 0")


def names_identifier(name: Any) -> bool:
    words = words_of(name)
    if not words:
        return is_blank(name)
    ends_in_id = words[-1].endswith("id") and not _WORDS_IN_ID.search(words[-1])
    numbered = words[:-1] if words[-1] in _SERIAL_ENDINGS else words  # as in patient_no
    return (
        ends_in_id
        or words[0].rstrip("0123456789") == "id"
        or "".join(numbered) in _IDENTIFIERS
        or is_blank(name)
    )


def names_code(name: Any) -> bool:
    words = words_of(name)
    # A state or a county at the end of a longer name is mostly where something was counted.
    return bool(words) and ("".join(words) in _CODES or words[-1].endswith(("code", "zip", "fips", "type")))


def names_labels(name: Any) -> bool:
    return names_identifier(name) or names_code(name)


def names_serial_number(name: Any) -> bool:
    """Whether whole numbers under this name are identifiers if none recurs, as under order_no or account."""
    words = words_of(name)
    return name == "#" or (bool(words) and (words[-1] in _SERIAL_ENDINGS or "".join(words) in _NUMBERED))


def names_time(name: Any) -> bool:
    """Not so day_3 or "week 12", under which a wide table has what was measured then."""
    words = words_of(name)
    return not any(map(str.isdecimal, words)) and any(word.removesuffix("s") in _TIMES for word in words)


def names_clock(name: Any) -> bool:
    """Whether a name says when, as time_s and "Day" do, and could hardly say how long, as "hours" may."""
    return names_time(name) and words_of(name)[0] in _TIMES


def names_axis(name: Any) -> bool:
    """Whether numbers that count up under this name measure something, and do not number the rows."""
    return names_time(name) or not {"x", "age", "dose"}.isdisjoint(words_of(name))


def names_year(name: Any) -> bool:
    return any(
        word in _YEARS or word.startswith(("year", "yr")) or word.endswith("year") for word in words_of(name)
    )


def is_usual_name(name: str) -> bool:
    """Whether a cell is far more likely a column's name than a label in it."""
    usual = ROW_NAMES | COLUMN_NAMES | VALUE_NAMES | _IDENTIFIERS | _CODES | {"year", "date", "timestamp"}
    return len(name) > 1 and stem(name) in usual
