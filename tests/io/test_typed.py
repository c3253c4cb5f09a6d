"""Excel, Parquet, Feather and Stata, whose cells have types."""

import datetime
import decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bmfast._io import as_long, as_wide, read

FRAME = pd.DataFrame({"code": ["007", "NA", "x"], "y1990": [1.5, None, 3], "y1991": [None, 5, 0.1 + 0.7]})
DAYS = [datetime.datetime(2024, 3, day) for day in (1, 2, 3)]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "Hidden" else "visible"
        for row in rows:
            sheet.append(row)
    book.active = len(sheets) - 1
    book.save(path)
    return path


@pytest.mark.parametrize(
    "save",
    [
        lambda path: FRAME.set_index("code").to_parquet(path),
        lambda path: FRAME.to_feather(path),
        lambda path: FRAME.to_stata(path, write_index=False),
        lambda path: FRAME.to_stata(path, write_index=False, version=118),
        lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1, engine="openpyxl"),
    ],
)
def test_each_format_gives_the_table(tmp_path, save):
    with open(tmp_path / "table", "wb") as file:
        save(file)
    frame = as_wide(read(tmp_path / "table")).frame
    assert frame.index.tolist() == ["007", "NA", "x"]
    np.testing.assert_allclose(frame, FRAME[["y1990", "y1991"]], rtol=1e-15)


def test_typed_labels_stay_whole(tmp_path):
    long = {"u": [2**60 + 1, 2**60], "i": pd.Categorical(["a", "b"]), "r": pd.array([True, None])}
    pd.DataFrame(long, index=[7, 3]).to_parquet(tmp_path / "t")
    long = as_long(read(tmp_path / "t"))
    assert long.rows.tolist() == [str(2**60 + 1), str(2**60)]
    np.testing.assert_array_equal(long.values, [1, np.nan])


@pytest.mark.parametrize("name", ["out.parquet", "out.xlsx", "out.csv"])
def test_columns_of_any_type_pass_through(tmp_path, name):
    table = pa.table(
        {
            "id": pa.array([5, None, 2**60 + 1]),
            "time": pa.array(DAYS, pa.timestamp("ms", "Europe/Oslo")),
            "day": [day.date() for day in DAYS],
            "tags": [[1], None, [2, 3]],
            "point": [{"x": 1}, {"x": 2}, None],
            "blob": [b"\xff", b"", None],
            "kind": pa.array(["a", "b", None]).dictionary_encode(),
            "single": pa.array([1.5, None, 2], pa.float32()),
            "full": pa.array([1, 7, 3], pa.int16()),
            "price": [decimal.Decimal("1.10")] * 3,
            "gappy": [1, None, 3],
        }
    )
    pq.write_table(table, tmp_path / "in.parquet")
    wide = as_wide(read(tmp_path / "in.parquet"))
    wide.write(tmp_path / name, wide.frame.fillna(0.25).to_numpy())
    expected = [[1.5, 1, 1.1, 1], [0.25, 7, 1.1, 0.25], [2, 3, 1.1, 3]]
    np.testing.assert_array_equal(as_wide(read(tmp_path / name), columns=["single:"]).frame, expected)
    if name == "out.parquet":
        out, same = pq.read_table(tmp_path / name), ["id", "time", "day", "tags", "point", "blob", "full"]
        assert out.select(same).equals(table.select(same))
        assert (out["single"].type, out["gappy"].type) == (pa.float32(), pa.float64())


def test_a_sheets_types_come_back(tmp_path):
    rows = [["A\ntitle"], [], ["id", "day", "code", "a", "b"]]
    rows += [[4, DAYS[0], "A7", 1.5, None], [9, DAYS[1], "two\nlines", None, 2], [6, DAYS[2], 12, 1, 3]]
    wide = as_wide(read(workbook(tmp_path / "in.xlsx", Data=rows)))
    assert wide.table.lines.tolist() == [4, 5, 6]
    for name in ("out.xlsx", "out.parquet"):
        wide.write(tmp_path / name, wide.frame.fillna(0.25).to_numpy())
    expected = [tuple(0.25 if cell is None else cell for cell in row) for row in rows[2:]]
    assert list(openpyxl.load_workbook(tmp_path / "out.xlsx").active.values) == expected
    out = pd.read_parquet(tmp_path / "out.parquet")
    assert (out.id.tolist(), out.day.tolist(), out.code[2]) == ([4, 9, 6], DAYS, "12")


def test_an_error_cell_is_a_gap(tmp_path):
    table = read(workbook(tmp_path / "b.xlsx", Data=[["k", "a", "b"], ["x", "#DIV/0!", 1], ["y", 2, "#N/A"]]))
    np.testing.assert_array_equal(as_wide(table).frame, [[np.nan, 1], [2, np.nan]])
    assert "2 error cells" in table.form


def test_a_formula_with_no_value_is_no_gap(tmp_path):
    with pytest.raises(ValueError, match="sheet Data, cell C3: this formula has no stored value"):
        read(workbook(tmp_path / "b.xlsx", Data=[["k", "a", "b"], ["x", 1, None], ["y", 2, "=B3*2"]]))


def test_the_choice_of_sheet(tmp_path):
    sheets = {"Hidden": [[1, 2]], "Blank": [], "Notes": [["See the next sheet"]], "Data": [[3, 4]]}
    path = workbook(tmp_path / "b.xlsx", **sheets)
    with pytest.warns(UserWarning, match=r"sheet Data, but also has Notes\."):
        assert read(path).sample.tolist() == [["3", "4"]]
    assert [read(f"{path}:{title}").sample.tolist() for title in ("Hidden", "Data")] == [
        [["1", "2"]],
        [["3", "4"]],
    ]
    with pytest.raises(ValueError, match="Its sheets are Hidden, Blank, Notes, Data"):
        read(f"{path}:Third")
