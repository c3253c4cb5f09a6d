import numpy as np
import pytest

import bmfast as bm
from bmfast._io._graph import read_graph


@pytest.fixture
def read(tmp_path):
    def read_text(text, *columns):
        (tmp_path / "graph").write_text(text)
        return read_graph(tmp_path / "graph", columns=columns)

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        "3 2 \n1 2 5\n3 2 -1\n",
        "1 2 5\n2 3 -1\n",
        "3 2\n1\t2\t5\n3\t2\t-1\n",
        "c a path\nc\np edge 3 2\ne 1 2 5\nc aside\ne 3 2 -1\n",
        "p edge 3 2\nn 1 7\ne 1 2 5\ne 3 2 -1\n",
        "p sp 3 4\r\na 1 2 5\r\na 2 1 5\r\na 2 3 -1\r\na 3 2 -1\r\n",
        "a b {'color': 'red, dark', 'weight': 5}\nb c {'weight': np.float64(-1.0)}\n",
        ",u,v,strength\n0,a,b,5\n1,b,c,-1\n",
        "# a comment\n0\t1\t5\n1\t0\t5\n1\t2\t-1\n",
        "source,target,weight\na,b,5\n\nb,c,-1\n",
        "Weight;Type;Target;Source\n5,0;x;9;10\n-1,0;x;11;10\n",
        "%%MatrixMarket matrix coordinate real symmetric\n3 3 2\n2 1 5\n3 2 -1\n",
    ],
)
def test_every_form_gives_the_same_graph(read, text):
    A = np.triu(read(text).adjacency.toarray())
    np.testing.assert_array_equal(A, [[0, 5, 0], [0, 0, -1], [0, 0, 0]])


@pytest.mark.parametrize(
    ("text", "vertices", "edges"),
    [
        ("1 2\n2 3\n", ["1", "2", "3"], 2),
        ("from,to\nann,bob\nbob,cy\n", ["ann", "bob", "cy"], 2),
        ("ann bob\nbob cy\n", ["ann", "bob", "cy"], 2),
        ("source,target,label\n1,2,x\n2,3,y\n", ["1", "2", "3"], 2),
        ("0 1 {}\n1 2 {}\n", ["0", "1", "2"], 2),
        (",u,v\n0,7,8\n1,8,9\n", ["7", "8", "9"], 2),
        ("p col 4 2\ne 1 2\ne 2 3\n", [1, 2, 3, 4], 2),
        ("%MatrixMarket matrix coordinate pattern symmetric\n3 3 1\n2 1\n", [1, 2, 3], 2),
        ("4 1\n1 2 1\n", [1, 2, 3, 4], 1),
        ("4 6\n1 2\n1 3\n1 4\n2 3\n2 4\n3 4\n", [1, 2, 3, 4], 6),
    ],
)
def test_vertices(read, text, vertices, edges):
    graph = read(text)
    assert graph.vertices.tolist() == vertices and graph.adjacency.sum() == edges


def test_a_first_line_that_may_be_the_sizes_warns(read):
    with pytest.warns(UserWarning, match="line 1 is read as an edge"):
        read("4 3\n1 2\n2 3\n1 4\n")


@pytest.mark.parametrize("header", ['"V1","V2"', "u,v", "node_a,node_b", "from,to", "user,item"])
@pytest.mark.filterwarnings("error")
def test_a_header_is_no_edge(read, header):
    assert read(f"{header}\nann,bob\nbob,cy\ncy,ann\n").vertices.tolist() == ["ann", "bob", "cy"]


@pytest.mark.parametrize(
    "text", ["winner,loser\nann,bob\nbob,cy\n", "v1,v2\nv3,v4\nv4,v5\n", "a,b\nc,d\nd,e\n"]
)
def test_a_first_line_that_may_be_either_is_refused(read, text):
    with pytest.raises(ValueError, match="may be an edge or the columns' names"):
        read(text)


@pytest.mark.parametrize("form", ["gml", "pajek", "graphml"])
def test_other_formats_are_named_with_a_conversion_that_works(tmp_path, monkeypatch, form):
    networkx = pytest.importorskip("networkx")
    monkeypatch.chdir(tmp_path)
    graph = networkx.Graph([("a b", "c", {"weight": 5}), ("c", "d", {"weight": -1})])
    getattr(networkx, f"write_{form}")(graph, "graph")
    with pytest.raises(ValueError, match=f"(?i)is a {form} graph") as caught:
        read_graph("graph")
    eval(str(caught.value).rpartition(": ")[2], {"networkx": networkx, "FILE": "graph"})
    np.testing.assert_array_equal(
        read_graph("edges.csv").adjacency.toarray(), [[0, 5, 0], [0, 0, -1], [0, 0, 0]]
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3 5\n1 2 1\n2 3 1\n", "declares 5 edges but holds 2"),
        ("3 2\n1 2 1\n0 3 1\n", "line 3: a vertex must be"),
        ("1 2 1\n2 3 1\n1 2 1\n", "lines 1 and 3 give the same edge"),
        ("c x\np edge 3 2\ne 1 2\ne 2 4\n", "line 4: a vertex must be"),
        ("p edge 3 3\ne 1 2\ne 2 3\n", "declares 3 edges but holds 2"),
        ("20  1\n1\t2\n2\t3\n3\t4\n", "line 1 has 1 field"),
        ("1 2 5\n2 3\n3 4\n", "line 1 has 3 fields"),
        ("s 1\n1 2\n2 3\n", "may be an edge or the columns' names"),
        ("1 2 1\n2 1 4\n", "lines 1 and 2 give the same edge"),
        ("1,2,1\n2,3,\n3,4,1\n", "line 2"),
        ("0 1 1 0\n1 0 0 1\n1 0 0 1\n0 1 1 0\n", "no edge list"),
        ("0 1 2\n1 0 3\n2 3 0\n", "adjacency matrix"),
        ("99999999999999 1\n1 2 1\n", "graph"),
    ],
)
def test_faults(read, text, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        read(text)


def test_columns_can_be_chosen(read):
    text = "1,2,5,1400000000\n2,3,-1,1400000500\n"
    with pytest.raises(ValueError, match="--columns FROM,TO"):
        read(text)
    assert read(text, "1", "2", "3").adjacency.data.tolist() == [5, -1]
    assert read(text, "1", "2").adjacency.data.tolist() == [1, 1]


def test_vertices_that_differ_only_by_case(read):
    with pytest.warns(UserWarning, match="lines 2 and 3: 'Bob' and 'bob'"):
        assert len(read("from,to\nann,Bob\nbob,ann\n").vertices) == 3


def test_maxcut_keeps_the_names(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target\nhub,a\nhub,b\n")
    fit = bm.maxcut(tmp_path / "edges.csv")
    assert dict(zip(fit.vertices, fit.cut, strict=True)) == {"a": 1, "b": 1, "hub": -1}
