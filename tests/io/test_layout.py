"""Headers, label columns, and long or wide."""

import numpy as np
import pandas as pd
import pytest

from bmfast._io import as_long, as_wide, guess_layout, read

VALUES = np.where(np.eye(9, 4, dtype=bool), np.nan, np.random.default_rng(0).normal(size=(9, 4)).round(3))
FRAME = pd.DataFrame(VALUES)
NAMED = FRAME.set_axis(list("abcd"), axis=1)


@pytest.mark.parametrize(
    "text",
    [
        FRAME.to_csv(),
        FRAME.to_csv(index=False),
        FRAME.to_csv(header=False),
        FRAME.to_csv(index=False, header=False),
        FRAME.to_csv(index=False, header=False, sep=" ", na_rep="nan"),
        "# " + NAMED.to_csv(index=False, sep=" ", na_rep="nan"),
        FRAME.set_axis([1990, 1995, 2000, 2005], axis=1).to_csv(index=False),
        FRAME.set_axis([31, 5, 17, 260], axis=1).to_csv(index_label="userId"),
        FRAME.set_axis([31, 5, 17, 260], axis=1).set_axis(list("rstuvwxyz")).to_csv(index_label="who"),
        FRAME.set_axis([400.5, 401, 401.5, 402], axis=1).set_axis(list("rstuvwxyz")).to_csv(),
        NAMED.set_axis([52, 17, 3, 99, 41, 8, 70, 66, 12]).to_csv(index_label="patient_id"),
        NAMED.set_axis(["052", "017", "3", "99", "41", "8", "70", "66", "12"]).to_csv(index_label="plot"),
        NAMED.set_axis(list("rstuvwxyz")).to_csv(index_label=False, sep=" ", na_rep="NA", quoting=2),
        NAMED.assign(note=["x", *[""] * 8], kind="same").to_csv(index=False),
        ",early,,late,\n" + NAMED.to_csv(),
    ],
)
def test_wide_tables_as_tools_write_them(opened, text):
    table = opened(text)
    assert guess_layout(table) == "wide"
    np.testing.assert_array_equal(as_wide(table).frame, VALUES)


def test_a_matrix_with_no_labels_keeps_its_empty_rows(opened):
    values = as_wide(opened("1.5,2\n,\n3,4\n,\n")).frame
    np.testing.assert_array_equal(values, [[1.5, 2], [np.nan, np.nan], [3, 4]])


@pytest.mark.parametrize("title", ["Report,,,\n", "Report,,,\nAs of May,,,\n,,,\n"])
def test_a_padded_title_above_a_bare_matrix_is_no_header(opened, title):
    with pytest.warns(UserWarning, match="line 1 is passed over, as a title"):
        table = opened(title + FRAME.to_csv(index=False, header=False))
    np.testing.assert_array_equal(as_wide(table).frame, VALUES)


def test_ratings_with_no_header_are_all_data(opened):
    table = opened("ann,1,2,3\nbob,5,,1\neve,,4,4\n")
    assert as_wide(table).frame.shape == (3, 3)
    assert as_wide(opened("ann,1,2,3\nbob,5,,1\neve,,4,4\n", header=True)).frame.shape == (2, 3)


def test_labels_can_be_named(opened):
    wide = as_wide(opened("plot,x,y\n5,1,\n2,,3\n"), ["plot"])
    assert wide.frame.index.tolist() == ["5", "2"]
    assert wide.form == "wide table, rows labelled by plot"


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        (["g1", "a:b"], "a b g1"),
        (["G*"], "g1 g2"),
        (["3:4"], "b g1"),
        (["g2:"], "g2 t:1"),
        (["t:1", "a"], "a t:1"),
    ],
)
def test_data_columns_can_be_picked(opened, columns, expected):
    frame = as_wide(opened("k,a,b,g1,g2,t:1\nx,1,2,3,4,5\ny,6,7,8,9,0\n"), columns=columns).frame
    assert (frame.columns.tolist(), frame.index.tolist()) == (expected.split(), ["x", "y"])


@pytest.mark.parametrize(
    ("choice", "message"), [("z*", "No column"), ("b:a", "as a:b"), ("a:z", "no column 'z'")]
)
def test_a_choice_of_no_column(opened, choice, message):
    with pytest.raises(ValueError, match=message):
        as_wide(opened("a,b\n1,2\n"), columns=[choice])


def test_one_error_lists_every_column_that_is_not_numeric(opened):
    with pytest.raises(ValueError, match=r"column b: 'low'.*numbers: c, d\. .*--labels b,d\."):
        as_wide(opened("a,b,c,d,e\n1,2,3,4,5\n1,low,3 b,4,5\n1,2,3,no,5\n"))


def test_many_short_columns_are_read_together_and_blamed_alone(opened):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3, 500))).add_prefix("s")
    np.testing.assert_array_equal(as_wide(opened(frame.to_csv(index=False))).frame, frame)
    frame = frame.astype({"s333": object})
    frame.loc[1, "s333"] = "low"
    with pytest.raises(ValueError, match="line 3, column s333: 'low'"):
        as_wide(opened(frame.to_csv(index=False)))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("geo,a,b\nx,80,81\ny,84 b,2\nz,1,2\n", "Keep the number alone"),
        ("geo,a,b\nx,80,81\ny,<0.5,2\nz,1,2\n", "Save it without symbols"),
        ("544:\n7,3,2005\n9,4,2005\n545:\n7,1,2004\n", "put its label in a column"),
    ],
)
def test_advice_discards_no_value(opened, text, advice):
    with pytest.raises(ValueError, match=advice) as caught:
        as_wide(opened(text))
    assert not any(word in str(caught.value) for word in ("--missing", "--labels", "Remove"))


def test_a_column_of_flagged_numbers_is_not_text_in_silence(opened):
    with pytest.warns(UserWarning, match="column b is passed through as text.*'81 p'"):
        as_wide(opened("geo,a,b\nx,80,81 p\ny,84,2 p\nz,1,2\n"))


def test_a_column_of_weights_is_not_taken_for_the_values(opened):
    long = as_long(opened("who,what,stars,weight\na,x,4,2\n"), weights="weight")
    assert (long.values.tolist(), long.weights.tolist()) == ([4], [2])


def test_repeated_row_labels_give_numbered_rows(opened):
    assert as_wide(opened("site,x,y\na,1.5,\na,,3\n")).frame.index.tolist() == ["1", "2"]


def test_stray_words_do_not_drop_a_sparse_column(opened):
    with pytest.raises(ValueError, match="line 3, column b: 'low'"):
        as_wide(opened("a,b,c\n1,2,3\n4,low,6\n7,low,9\n"))


@pytest.mark.parametrize(
    "text",
    [
        "1,2,3\n1,3,4\n2,2,5\n",
        "1::2::3::978300760\n1::3::4::978300761\n2::2::5::978300762\n",
        "timestamp,Rating,movie_id,UserID\n9,3,2,1\n9,4,3,1\n9,5,2,2\n",
        ",a,b,c\n0,1,2,3\n1,1,3,4\n2,2,2,5\n",
        '"a" "b" "c"\n"1" 1 2 3\n"2" 1 3 4\n"3" 2 2 5\n',
        "a,b,when,value\n1,2,May,3\n1,3,May,4\n2,2,June,5\n",
    ],
)
def test_long_tables_as_tools_write_them(opened, text):
    table = opened(text)
    assert guess_layout(table) == "long"
    long = as_long(table)
    assert (list(long.rows), list(long.cols), list(long.values)) == (
        ["1", "1", "2"],
        ["2", "3", "2"],
        [3, 4, 5],
    )


def test_columns_are_chosen_by_name_or_number(opened):
    table = opened("a,b,c,d\n1,2,3,4\n")
    assert as_long(table, ["D", "1", "b"]).form == "long table, rows from d, columns from a, values from b"
    with pytest.raises(ValueError, match=r"no column 'e'\. Its columns are a, b, c, d"):
        as_long(table, ["a", "b", "e"])


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n1,2,3\n4,5,6\n7,8,9\n",
        "firm,period,sales,staff\na,1,3.5,\na,2,,7\nb,1,2,4\n",
        "dose,time,response\n0.5,1.5,3\n0.5,2.5,4\n1.5,1.5,5\n",
    ],
)
def test_an_ambiguous_layout_is_asked_for(opened, text):
    with pytest.raises(ValueError, match="--layout long or --layout wide"):
        guess_layout(opened(text))


@pytest.mark.parametrize(
    ("name", "shape", "observed"),
    [
        ("pm10-germany/pm10.csv.gz", (4383, 70), 149_151),
        ("worldbank-fertility/fertility.csv", (219, 54), 10_284),
        ("senate-109/votes.csv", (102, 645), 62_857),
        ("yeast-cell-cycle/expression.csv", (800, 77), 58_957),
        ("epa-pmf-uncertainty/Dataset-Baltimore_con.txt", (630, 26), 16_380),
        ("epa-pmf-uncertainty/Dataset-StLouis-unc.csv", (418, 13), 5434),
    ],
)
def test_real_wide_tables(data_dir, name, shape, observed):
    table = read(data_dir / name)
    assert guess_layout(table) == "wide"
    frame = as_wide(table).frame
    assert (frame.shape, frame.count().sum()) == (shape, observed)
    expected = pd.read_csv(data_dir / name, sep=table.dialect.separator).dropna(how="all")
    np.testing.assert_allclose(frame, expected.select_dtypes("number"), rtol=1e-12)


def test_real_long_tables(data_dir):
    path = data_dir / "movielens-small/ratings.csv.gz"
    assert guess_layout(read(path)) == "long"
    long, expected = as_long(read(path)), pd.read_csv(path)
    np.testing.assert_array_equal(long.cols.astype(int), expected.movieId)
    np.testing.assert_array_equal(long.values, expected.rating)
    counts = as_long(read(data_dir / "tomography/ionq.csv"))
    assert counts.cols[2] == "0010"
