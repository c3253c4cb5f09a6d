"""NumPy, Matrix Market, archives, and the formats that are only named."""

import gzip
import io
import pickle
import tarfile
import zipfile

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from bmfast._io import ReadOptions, as_long, read

BANNER = "%%MatrixMarket matrix coordinate real general\n"


def zipped(**members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as packed:
        for name, content in members.items():
            packed.writestr(name, content)
    return archive.getvalue()


def tarred():
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as packed:
        packed.addfile(tarfile.TarInfo("table.csv"))
    return archive.getvalue()


def test_a_zip_of_one_table_or_one_that_is_named(opened, tmp_path):
    alone = zipped(**{"set/": "", "set/r.csv": "a,x,4\n", "__MACOSX/set/._r.csv": "\0"})
    assert as_long(opened(alone)).values.tolist() == [4]
    with pytest.raises(ValueError, match=r"files README, set/r\.csv\. Name one"):
        opened(zipped(**{"README": "Hello", "set/r.csv": "a,x,5\n"}), name="two.zip")
    assert as_long(read(f"{tmp_path}/two.zip:r.csv")).values.tolist() == [5]


@pytest.mark.parametrize("encoding", ["utf-8", "latin-1"])
@pytest.mark.parametrize(
    ("content", "name"),
    [
        (b"$FL2@(#) SPSS DATA FILE\2\0\0\0", "SPSS"),
        (bytes(12) + b"\xc2\xea\x81\x60", "SAS"),
        (b"\x89HDF\r\n\x1a\n\0", "HDF5"),
        (gzip.compress(b"X\n\0\0\0\3"), "R data"),
        (pickle.dumps([1.0]), "pickle"),
        (tarred(), "tar archive"),
        (zipped(**{"mimetype": "", "content.xml": ""}), "OpenDocument"),
        (np.arange(9).tobytes(), "binary file"),
        (b'{"user": 1, "item": 2, "rating": 3}\n', "JSON"),
        (b"<!DOCTYPE html>\n<p>Not found, sorry", "web page"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_formats_are_named_and_the_encoding_is_not_blamed(opened, content, name, encoding):
    with pytest.raises(ValueError, match=f"data.csv is .*{name}") as caught:
        opened(content, encoding=encoding)
    assert "--encoding" not in str(caught.value)


def test_options_for_text_say_that_they_cannot_act(opened):
    with pytest.warns(UserWarning, match="--separator and --no-header and --missing skip have no effect"):
        opened(BANNER + "1 1 1\n1 1 1\n", separator=";", header=False, missing=("skip", "99"))


@pytest.mark.parametrize("start", ["%", "%%", "\n %% ", "\ufeff%%"])
@pytest.mark.parametrize("field", ["real", "unsigned-integer"])
def test_matrix_market_banners(opened, start, field):
    text = f"{start}MatrixMarket matrix coordinate {field} general\n2 3 2\n1 1 5\n2 2 7\n"
    assert opened(text).matrix().toarray().tolist() == [[5, 0, 0], [0, 7, 0]]


def test_numpy_files(tmp_path):
    stack = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)
    np.save(tmp_path / "stack.npy", stack)
    np.savez_compressed(tmp_path / "one.npz", frames=stack, times=[0, 1])
    np.savez(tmp_path / "two.npz", flux=stack[0], ivar=stack[1])
    np.testing.assert_array_equal(read(tmp_path / "stack.npy").values, stack)
    np.testing.assert_array_equal(read(tmp_path / "one.npz").values, stack)
    matrix = read(f"{tmp_path}/two.npz:ivar", ReadOptions(missing=("12",))).matrix()
    np.testing.assert_array_equal(matrix, np.where(stack[1] == 12, np.nan, stack[1]))
    with pytest.raises(ValueError, match=r"flux, ivar\. Name one"):
        read(tmp_path / "two.npz")
    with pytest.raises(ValueError, match="a matrix is needed"):
        read(tmp_path / "stack.npy").matrix()


def test_scipy_sparse_files(tmp_path):
    matrix = scipy.sparse.csr_array(np.triu(np.random.default_rng(0).random((5, 4))))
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


@pytest.mark.parametrize(
    "start", [b"PK\x03\x04", b"\x93NUMPY", b"PAR1", b"\x1f\x8b", b"ARROW1", b"<stata_dta>", b"\xfd7zXZ"]
)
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
