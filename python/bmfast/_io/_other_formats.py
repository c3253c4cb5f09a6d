"""Formats that bmfast does not read, so that a refusal can name them."""

import re

_EXPORT = "Save the table as CSV, Parquet or .npy."
_UNPACK = "Unpack it, and name the table inside."
_LIST_EDGES = "Save its edges as a list, with two vertices and perhaps a weight on each line."
_CONVERT = (
    "Make an edge list of it in Python, with networkx: "
    'networkx.to_pandas_edgelist(networkx.read_{}).to_csv("edges.csv", index=False)'
)
# How a file starts, what it then is, and the way out.
BINARY = (
    (rb"\$FL[23]", "an SPSS file", _EXPORT),
    (rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}", "a SAS file", _EXPORT),
    (rb"MATLAB \d", "a MATLAB file", _EXPORT),
    (rb"\x89HDF", "an HDF5 file", _EXPORT),
    (rb"CDF[\x01\x02\x05]", "a NetCDF file", _EXPORT),
    (rb"SIMPLE  =", "a FITS file", _EXPORT),
    (rb"RD[AX][23]\n|X\n\0\0\0", "an R data file", _EXPORT),
    (rb"\x80[\x02-\x05]", "a Python pickle", _EXPORT),
    (rb"SQLite format", "an SQLite database", _EXPORT),
    (rb"\xd0\xcf\x11\xe0", "in Excel's old format or has a password", "Save it as .xlsx or CSV."),
    (rb"%PDF", "a PDF document", _EXPORT),
    (rb"\x89PNG|\xff\xd8\xff|GIF8|II\*\0|MM\0\*", "a picture", "Save its pixels as .npy."),
    (rb".{257}ustar", "a tar archive", _UNPACK),
    (rb"\x28\xb5\x2f\xfd", "compressed with Zstandard", _UNPACK),
    (rb"7z\xbc\xaf|Rar!", "a 7z or RAR archive", _UNPACK),
    (rb"\x1f\x8b|BZh[1-9]|\xfd7zXZ", "compressed twice", _UNPACK),
    # Text has no such control characters, except in UTF-16.
    (rb"(?!\xff\xfe|\xfe\xff).{0,999}[\x01-\x06]", "a binary file of an unknown format", _EXPORT),
)
# Text that is no table, though it may hold commas.
MARKUP = (
    (rb'\s*(\{\s*"[^"\n]*"\s*:|\[\s*(\{\s*"|\[\s*-?\d))', "JSON", _EXPORT),
    (rb"((#|Creator|Version)[^\n]*\n|\s)*+graph\s*\[", "a GML graph", _CONVERT.format('gml(FILE, "id")')),
    (rb"(?i)((%|\*network)[^\n]*\n|\s)*+\*vertices\s", "a Pajek graph", _CONVERT.format("pajek(FILE)")),
    (rb"\s*<.*<graphml", "a GraphML graph", _CONVERT.format("graphml(FILE)")),
    (rb"\s*<.*<gexf", "a GEXF graph", _CONVERT.format("gexf(FILE)")),
    (rb'(//[^\n]*\n|\s)*+(strict +)?(di)?graph\s*("[^"\n]*"|\w*)\s*\{', "a DOT graph", _LIST_EDGES),
    (rb"1( [^\d\n][^\n]*)?\n(\d+( [^\d\n][^\n]*)?\n)++#\n", "a TGF graph", _LIST_EDGES),
    (rb"nodedef>", "a GDF graph", _LIST_EDGES),
    (rb">>(graph|sparse)6<<", "a graph6 or sparse6 graph", _LIST_EDGES),
    (rb"NAME ?:.*\n(NODE_COORD|EDGE_WEIGHT|EDGE_DATA)_SECTION", "a TSPLIB problem", _LIST_EDGES),
    (rb"(?i)\s*<(!doctype|html|\?xml)", "a web page or XML", _EXPORT),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file itself with: git lfs pull"),
)


def refuse_format(name: str, data: bytes, formats: tuple[tuple[bytes, str, str], ...]) -> None:
    """Raise an error that names the file's format, if it is one of these."""
    for signature, what, advice in formats:
        if re.match(signature, data[:1000], re.DOTALL):
            raise ValueError(f"{name} is {what}, so bmfast cannot read it. {advice}")
