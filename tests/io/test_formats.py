"""Excel, Parquet, NumPy and Matrix Market."""

import gzip
import io
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

from bmfast._io import as_long, as_wide, read

FRAME = pd.DataFrame({"code": ["007", "NA", "x"], 1990: [1.5, None, 3], 1991: [None, 5, 0.1 + 0.7]})
BANNER = "%%MatrixMarket matrix coordinate real general\n"


def test_excel_sheets(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as book:
        FRAME.to_excel(book, sheet_name="First", index=False, startrow=2, startcol=1)
        FRAME.to_excel(book, sheet_name="Second", index=False)
    book = openpyxl.load_workbook(path)
    book["First"]["A1"], book["Second"]["C3"] = "A title", "#DIV/0!"
    book.save(path)
    frame = as_wide(read(path)).frame
    assert frame.index.tolist() == ["007", "NA", "x"]
    np.testing.assert_allclose(frame, FRAME[[1990, 1991]], rtol=1e-15)
    with pytest.raises(ValueError, match="row 3, column 1991"):
        as_wide(read(f"{path}:Second"))
    with pytest.raises(ValueError, match="Its sheets are First, Second"):
        read(f"{path}:Third")


def test_parquet(tmp_path):
    path = tmp_path / "table.parquet"
    FRAME.rename(columns=str).set_index("code").to_parquet(path)
    frame = as_wide(read(path)).frame
    assert frame.index.tolist() == ["007", "NA", "x"]
    np.testing.assert_array_equal(frame, FRAME[[1990, 1991]])
    long = {"u": [2**60 + 1, 2**60], "i": pd.Categorical(["a", "b"]), "r": pd.array([True, None])}
    pd.DataFrame(long, index=[7, 3]).to_parquet(path)
    long = as_long(read(path))
    assert long.rows.tolist() == [str(2**60 + 1), str(2**60)]
    np.testing.assert_array_equal(long.values, [1, np.nan])


def test_numpy_files(tmp_path):
    stack = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    np.save(tmp_path / "stack.npy", stack)
    np.savez_compressed(tmp_path / "one.npz", frames=stack, times=[0, 1])
    np.savez(tmp_path / "two.npz", flux=stack[0], ivar=stack[1])
    np.testing.assert_array_equal(read(tmp_path / "stack.npy").values, stack)
    np.testing.assert_array_equal(read(tmp_path / "one.npz").values, stack)
    matrix = read(f"{tmp_path}/two.npz:ivar").matrix(missing=("12",))
    np.testing.assert_array_equal(matrix, np.where(stack[1] == 12, np.nan, stack[1]))
    with pytest.raises(ValueError, match=r"flux, ivar\. Name one"):
        read(tmp_path / "two.npz")
    with pytest.raises(ValueError, match="a matrix is needed"):
        read(tmp_path / "stack.npy").matrix()


def test_scipy_sparse_files(tmp_path):
    matrix = scipy.sparse.random_array((5, 4), density=0.5, format="csr", rng=0)
    scipy.sparse.save_npz(tmp_path / "sparse.npz", matrix)
    np.testing.assert_array_equal(read(tmp_path / "sparse.npz").matrix().toarray(), matrix.toarray())


def test_pickled_arrays_are_not_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}, 1], dtype=object))
    with pytest.raises(ValueError, match="not numbers"):
        read(tmp_path / "objects.npy")


def test_absurd_numpy_shapes(opened):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"shape": (10**8, 10**8), "fortran_order": False, "descr": "<f8"}
    )
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        packed.writestr("x.npy", header.getvalue())
    for content in (header.getvalue(), archive.getvalue()):
        with pytest.raises(ValueError, match="declares the shape"):
            opened(content)


@pytest.mark.parametrize("start", [b"PK\x03\x04", b"\x93NUMPY", b"PAR1", b"\x1f\x8b"])
def test_damaged_files_are_named(opened, start):
    with pytest.raises(ValueError, match=r"data\.csv is not a whole"):
        opened(start + b"\0" * 20)


def test_matrix_market_keeps_zeros_and_repeats(opened):
    text = BANNER + "% note\n3 4 3\n1 1 0\n2 3 1.5\r\n2 3 2 "
    matrix = opened(gzip.compress(text.encode())).matrix()
    assert (matrix.shape, matrix.row.tolist(), matrix.data.tolist()) == ((3, 4), [0, 1, 1], [0, 1.5, 2])


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (BANNER + "1000000000000 1000000000000 1\n1 1 1\n", MemoryError, "declares needs .* GB"),
        (BANNER + "3 3 1000000000000\n1 1 1\n", ValueError, "entries but holds 1"),
        (BANNER + f"3 {10**30} 1\n1 1 1\n", ValueError, "data.csv"),
        (BANNER.replace("coordinate", "array") + "900000 900000\n1\n", ValueError, "entries but holds 1"),
        (BANNER.replace("general", "symmetric") + "2 3 1\n1 1 1\n", ValueError, "square"),
        (BANNER + "3 3 2\n1 1 1\n", ValueError, "declares 2 entries but holds 1"),
        (BANNER + "3 3 1\n4 1 1\n", ValueError, "line 3"),
        (BANNER + "3 3 1\n1 1 4,5\n", ValueError, "line 3"),
        (BANNER + "3 3 2\n1 1 4\n\n2 2\n", ValueError, "line 5"),
        ("%%MatrixMarket matrix array real skew-symmetric\n1 1\n1\n2\n", ValueError, "holds 2"),
    ],
)
def test_bad_matrix_market(opened, text, error, message):
    with pytest.raises(error, match=message):
        opened(text)


@pytest.mark.parametrize("symmetry", ["general", "symmetric", "skew-symmetric", "hermitian"])
@pytest.mark.parametrize("layout", [np.asarray, scipy.sparse.coo_array])
def test_matrix_market_as_scipy_writes_it(tmp_path, symmetry, layout):
    X = np.random.default_rng(0).normal(size=(4, 4, 2)) @ [1, 1j]
    X = {"symmetric": X + X.T, "skew-symmetric": X - X.T, "hermitian": X + X.T.conj()}.get(symmetry, X[:3])
    scipy.io.mmwrite(tmp_path / "x.mtx", layout(X), symmetry=symmetry)
    np.testing.assert_array_equal(scipy.sparse.coo_array(read(tmp_path / "x.mtx").values).toarray(), X)


def test_real_matrix_market(data_dir):
    for path in [*data_dir.glob("matrix-market/*.mtx"), data_dir / "ap-news-counts/matrix.mtx.gz"]:
        ours, theirs = (
            scipy.sparse.csr_array(matrix) for matrix in (read(path).values, scipy.io.mmread(path))
        )
        assert (ours != theirs).nnz == 0
