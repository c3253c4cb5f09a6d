"""A line of data is never dropped in silence, as a title, a header or a row of totals."""

import warnings

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bmfast._io import as_long, as_wide
from bmfast._io._graph import read_graph

RATINGS = "ann,Heat,3\nbob,Up,2\nbob,Heat,5\ncy,Up,1\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ann Up 4\n" + RATINGS, "line 1 has 1 field"),
        ("ann;Up;4\n\n" + RATINGS, "line 1 has 1 field"),
        ("ann  New York  4\n" + RATINGS, "line 1 has 1 field"),
        ("7 9\n" + RATINGS, "line 1 has 1 field"),
        ("ann,Up,unrated\n" + RATINGS, "line 1, column 3: 'unrated'.*pass --header"),
        ("Up\nHeat\nBig\nGood, Bad\nI, Robot\n", "line 1 has 1 field"),
        ("zoe Up,4\nann,Up,3\nbob,Up,2\n", "line 1 has 2 fields"),
    ],
)
def test_a_misspelt_first_line_is_refused(opened, text, message):
    with pytest.raises(ValueError, match=message):
        as_long(opened(text))


@pytest.mark.parametrize(
    ("text", "options", "rows"),
    [
        ("name,year,3\nname,day,2\nbirth,year,5\n", {}, 3),
        ("XZ,00,1\nXZ,01,7\n", {"names": ("1", "2", "3")}, 2),
        ("a,total,2\ntotal,b,1\ntotal,7,4\n", {}, 3),
        ("treatment,x,y\ntreatment,1,2\ncontrol,3,4\n", {}, 2),
    ],
)
@pytest.mark.filterwarnings("error")
def test_lines_that_are_clearly_data_or_names(opened, text, options, rows):
    assert len(opened(text, **options)) == rows


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Ratings of some films\n" + RATINGS, "line 1 is passed over"),
        ("zoe,Up,unrated\n" + RATINGS, "line 1 is read as the columns' names"),
        ("zoe,oops,3\nann,1,2\nbob,4,5\n", "line 1 is read as the columns' names"),
        (",2,3\n9,1,2\n4,4,5\n", "line 1 is read as the columns' names"),
        ("\n".join(",".join(str(abs(i - j)) for j in range(9)) for i in range(9)), "line 1 is read as the"),
        ("k,a,b\nx,1,2\ny,3,4\nTotal,4,6\n", "line 4 is left out"),
    ],
)
def test_a_line_in_doubt_is_named(opened, text, message):
    with pytest.warns(UserWarning, match=message):
        opened(text)


def test_a_size_line_with_no_banner_is_named(opened):
    with pytest.warns(UserWarning, match="line 1 is read as an observation"):
        as_long(opened("3 3 3\n1 1 1.5\n1 2 2.5\n3 2 1\n"))


@pytest.mark.filterwarnings("error")
def test_an_option_ends_the_doubt(opened):
    text = "zoe,5,3\nann,1,2\nbob,4,5\n"
    assert as_wide(opened(text, header=True)).frame.columns.tolist() == ["5", "3"]
    np.testing.assert_array_equal(as_wide(opened(text, header=False)).frame, [[5, 3], [1, 2], [4, 5]])


VERTICES = st.sampled_from(["1", "2", "3", "4", "20", "s", "t", "ann"])


@settings(max_examples=150, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.frozensets(VERTICES, min_size=2, max_size=2), min_size=4, max_size=9, unique=True),
    st.lists(st.sampled_from([" ", "  ", "\t", ",", ";"]), min_size=2, max_size=2),
    st.lists(st.booleans(), min_size=2, max_size=2),
)
def test_no_first_edge_is_lost_unannounced(tmp_path, edges, separators, weighted):
    edges = [sorted(edge, reverse=True) for edge in edges]
    if not set(edges[0]) & {vertex for edge in edges[1:] for vertex in edge}:
        return  # nothing tells such a line from a header
    lines = [separators[k > 0].join(edge + ["1"] * weighted[k > 0]) for k, edge in enumerate(edges)]
    (tmp_path / "edges").write_text("\n".join(lines))
    with warnings.catch_warnings(action="error"):
        try:
            graph = read_graph(tmp_path / "edges")
        except (ValueError, UserWarning) as error:
            assert "edges" in str(error)
            return
    # A first line of two numbers that count the vertices and the other lines is a Gset file's.
    assert graph.adjacency.sum() == len(edges) - graph.form.startswith("Gset")


SURVEY = "id,Q1,Q2,Q3\n" + "".join(f"R_{k},{k % 5},{k % 3 or ''},{k % 4}\n" for k in range(12))
QUESTIONS = 'Response ID,How old are you?,"Rate us, please",Why?\n'
IMPORT_IDS = ",".join(f'"{{""ImportId"":""QID{k}""}}"' for k in range(4)) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        SURVEY.replace("Q3\n", "Q3\n" + QUESTIONS),
        SURVEY.replace("Q3\n", "Q3\n" + QUESTIONS + IMPORT_IDS),
        "Wave 1,,,\n" + SURVEY.replace("Q3\n", "Q3\n,years,,kg\n"),
        SURVEY.replace("id,Q1,Q2,Q3", "id,Rate these,,\n,Q1,Q2,Q3"),
        SURVEY + ",,,\nNotes,,,\nSource:,our own survey,,\n",
        SURVEY + "\nExported,2024\n(12 rows)\n",
        SURVEY + "Source: our own survey,,,\n",
        SURVEY + 'Total,21,12,18\n"Figures are rounded, and may not add up"\n',
    ],
)
@pytest.mark.filterwarnings("ignore:.*(as a note|row of totals)")
def test_lines_unlike_the_body_are_passed_over(opened, text):
    table = opened(text)
    assert "skipped" in table.form
    np.testing.assert_array_equal(as_wide(table).frame, as_wide(opened(SURVEY)).frame)
    assert table.columns[1:] == ["Q1", "Q2", "Q3"]


@pytest.mark.parametrize("row", ["R_99,,,", "New Zealand,,,", "R_99,NA,NA,NA", ",1,,"])
@pytest.mark.filterwarnings("error")
def test_a_row_of_gaps_is_no_note(opened, row):
    assert len(opened(f"{SURVEY}{row}\n")) == len(opened(SURVEY.replace("Q3\n", f"Q3\n{row}\n"))) == 13


@pytest.mark.parametrize("line", ["ann,Up,unrated", "dan,Up", "dan Up 4", "dan,Big,unrated"])
def test_a_misspelt_last_line_is_no_note(opened, line):
    with pytest.raises(ValueError, match="line 5"):
        as_long(opened(f"{RATINGS}{line}\n"))


@pytest.mark.filterwarnings("error")
def test_a_table_of_words_has_a_header(opened):
    rows = "".join(f"{'ny'[k % 2]},{'abc'[k % 3]},{'pq'[k % 5 > 1]}\n" for k in range(40))
    table = opened("smokes,group,size\nDo you smoke?,Which group are you in?,How big is it?\n" + rows)
    assert (table.columns, len(table), len(opened(rows))) == (["smokes", "group", "size"], 40, 40)
