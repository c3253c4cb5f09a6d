"""A case's records as Markdown tables, with each loss and each missed target marked."""

from typing import Any

Record = dict[str, Any]


def of_kind(records: list[Record], kind: str) -> list[Record]:
    return [record for record in records if record["kind"] == kind]


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def duration(timing: Record) -> str:
    seconds, repeats = timing["seconds"], timing["repeats"]
    text = f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds * 1e3)} ms"
    return f"more than {text}" if timing["more_than"] else f"{text} ({repeats})"


def ratio(record: Record) -> float:
    return float(record["theirs"]["seconds"] / record["ours"]["seconds"])


def _failed(record: Record) -> bool:
    """Whether bmfast was stopped before the goal, or its result was not good enough."""
    stopped = record["kind"] == "comparison" and record["ours"]["more_than"]
    return stopped or not record.get("holds", True)


def won(record: Record) -> bool:
    """Whether a comparison shows bmfast to be faster. A peer that was stopped first shows nothing."""
    return not _failed(record) and ratio(record) > 1


def met(record: Record) -> bool | None:
    """Whether the record meets its target; None if it has none."""
    if record["kind"] == "comparison" and record["target"] is not None:
        return not _failed(record) and ratio(record) >= record["target"]
    if record["kind"] == "figure" and _failed(record):
        return False
    if record["kind"] == "figure" and (record["at_least"], record["at_most"]) != (None, None):
        low, high, value = record["at_least"], record["at_most"], record["value"]
        return (low is None or value >= low) and (high is None or value <= high)
    return None


def _verdict(record: Record, target: str) -> str:
    word = {None: "", True: "met", False: "**missed**"}[met(record)]
    return f"{target}: {word}" if word and target else word


def speed(record: Record) -> str:
    if record["ours"]["more_than"]:
        return "**not reached**"
    text = "more than " * record["theirs"]["more_than"] + number(ratio(record))
    if not record["holds"]:
        return f"{text} (**worse result**)"
    if won(record):
        return text
    return f"{text} (**{'not shown faster' if record['theirs']['more_than'] else 'slower'}**)"


def _comparison(record: Record) -> dict[str, str]:
    return {
        "Work": record["work"],
        "Threads": str(record["threads"]),
        "bmfast": duration(record["ours"]),
        "Against": record["peer"],
        "Its time": duration(record["theirs"]),
        "Times as fast": speed(record),
        "Target": _verdict(record, number(record["target"] or 0)),
        "Note": record["note"],
    }


def figure_value(record: Record) -> str:
    value = record["value"]
    return number(value) if abs(value) >= 100 else f"{value:.4g}"


def _figure(record: Record) -> dict[str, str]:
    limits = [
        f"{key.replace('_', ' ')} {record[key]:g}"
        for key in ("at_least", "at_most")
        if record[key] is not None
    ]
    return {
        "Work": record["work"],
        "Threads": str(record["threads"]),
        "Measure": record["measure"],
        "Value": figure_value(record),
        "Target": _verdict(record, ", ".join(limits)),
        "Note": record["note"],
    }


def markdown(rows: list[dict[str, str]]) -> str:
    names = [name for name in rows[0] if any(row[name] for row in rows)]
    works = [row["Work"] for row in rows]
    ordered = sorted(rows, key=lambda row: works.index(row["Work"]))
    lines = [
        names,
        ["---"] * len(names),
        *([row[name].replace("|", r"\|") for name in names] for row in ordered),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def tables(records: list[Record]) -> list[str]:
    """The paragraphs that report these records."""
    comparisons = [_comparison(record) for record in of_kind(records, "comparison")]
    figures = [_figure(record) for record in of_kind(records, "figure")]
    missing = [
        f"Not measured: {record['work']} ({record['reason']})." for record in of_kind(records, "missing")
    ]
    return [markdown(rows) for rows in (comparisons, figures) if rows] + list(dict.fromkeys(missing))
