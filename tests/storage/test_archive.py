"""Saved models: the round trip, the file kept from format version 1, and every kind of bad file."""

import dataclasses
import io
import json
import pickle
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bmfast as bm

FIXTURE = Path(__file__).with_name("completion-v1.bmfast")
# The table that the fixture was fitted to.
TABLE = pd.DataFrame(
    np.where(np.arange(96).reshape(24, 4) % 7 == 0, np.nan, np.outer(np.arange(24) - 9, [1, -2, 3, 2])),
    index=pd.date_range("2024-01-01", periods=24, name="day"),
    columns=["north", "south", "east", "west"],
).assign(note=["dry", None, "=wet"] * 8)


def edited(folder, header=None, member=None, compression=zipfile.ZIP_STORED):
    """The fixture saved again, with its header passed through a function or its first array replaced."""
    bm.load(FIXTURE).save(folder / "saved")
    with (
        zipfile.ZipFile(folder / "saved") as source,
        zipfile.ZipFile(folder / "edited", "w", compression) as copy,
    ):
        for name in source.namelist():
            content = source.read(name)
            if header and name == "bmfast.json":
                content = header(content.decode())
            copy.writestr(name, member if member and name == "0.npy" else content)
    return folder / "edited"


@pytest.mark.parametrize("options", [{}, {"standardize": True, "clip": (-20, None), "lam": 0.1}], ids=str)
def test_a_loaded_model_is_the_saved_one(tmp_path, options):
    fit = bm.complete(TABLE, **options)
    fit.save(tmp_path / "model")
    loaded = bm.load(tmp_path / "model")

    assert type(loaded) is bm.Completion
    assert loaded.summary() | {"passed_through": ["note"]} == fit.summary()
    assert (loaded.history, loaded.status, loaded.loss) == (fit.history, fit.status, fit.loss)
    pd.testing.assert_frame_equal(
        loaded.filled(), fit.filled().drop(columns="note"), check_exact=True, check_freq=False
    )
    pd.testing.assert_frame_equal(loaded.filled(TABLE[:3]), fit.filled(TABLE[:3]), check_exact=True)
    pd.testing.assert_frame_equal(loaded.recommend(), fit.recommend(), check_exact=True)
    assert bm.complete(TABLE, init=loaded, **options).certified
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    with pytest.raises(Exception, match="data"):
        _ = loaded.problem


def test_a_plain_solution_with_complex_factors(tmp_path):
    objective = bm.Objective(bm.operators.Identity((3, 3)), np.diag([3.0, 2.0, 0.0]))
    solution = bm.solve(bm.NuclearProblem(objective, 1.0))
    solution = dataclasses.replace(solution, U=1j * solution.U, lower_bound=-np.inf)
    solution.save(tmp_path / "model")
    loaded = bm.load(tmp_path / "model")
    assert (type(loaded), loaded.lower_bound) == (bm.Solution, -np.inf)
    np.testing.assert_array_equal(loaded.U, solution.U)


def test_a_file_of_format_version_1_still_loads():
    fit = bm.load(FIXTURE)
    assert fit.certified
    assert fit.filled()["note"].isna().tolist() == TABLE["note"].isna().tolist()
    assert fit.predict("2024-01-08", "north") == pytest.approx(-2, abs=0.3)
    assert fit.filled({"south": -4, "east": 6})["west"] == pytest.approx(4, abs=0.3)


def test_numpy_alone_reads_the_file(tmp_path):
    with np.load(edited(tmp_path), allow_pickle=False) as members:
        header = json.loads(members["bmfast.json"])
        U = members[str(header["result"]["Completion"]["U"]["array"])]
    assert (header["format"], header["version"]) == ("bmfast", 2)
    np.testing.assert_array_equal(U, bm.load(FIXTURE).U)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    content = FIXTURE.read_bytes()
    for length in [*range(0, len(content), 499), len(content) - 1]:
        (tmp_path / "cut").write_bytes(content[:length])
        with pytest.raises(ValueError, match=r"cut .*truncated"):
            bm.load(tmp_path / "cut")


def test_a_flipped_bit_is_noticed(tmp_path):
    content = bytearray(FIXTURE.read_bytes())
    content[content.index(bm.load(FIXTURE).row_offsets.tobytes())] ^= 1
    (tmp_path / "flipped").write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        bm.load(tmp_path / "flipped")


def test_foreign_files_are_refused(tmp_path):
    np.savez(tmp_path / "arrays.npz", U=np.ones(3))
    (tmp_path / "model.pkl").write_bytes(pickle.dumps(bm.load(FIXTURE)))
    TABLE.to_csv(tmp_path / "table.csv")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name} is not a bmfast model"):
            bm.load(path)
    with pytest.raises(FileNotFoundError):
        bm.load(tmp_path / "absent")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "format version 3, which is newer.*Upgrade"),
        ('"Completion"', '"this.Completion"', "'this.Completion'.*newer version"),
        ('"labels"', '"colours"', "'colours'.*newer version"),
        ('"lower_bound"', '"upper_bound"', "field 'upper_bound'.*newer version"),
        ('"size": 24', '"size": 2400000000', "damaged"),
    ],
)
def test_a_header_that_this_version_cannot_honour(tmp_path, old, new, message):
    with pytest.raises(ValueError, match=message):
        bm.load(edited(tmp_path, header=lambda text: text.replace(old, new)))
    assert "this" not in sys.modules


def test_sizes_are_checked_before_memory_is_taken(tmp_path):
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(claim, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with pytest.raises(ValueError, match="does not match its size"):
        bm.load(edited(tmp_path, member=claim.getvalue()))
    with pytest.raises(ValueError, match="claim more bytes"):
        bm.load(edited(tmp_path, member=bytes(10**7), compression=zipfile.ZIP_DEFLATED))


def test_a_pickled_array_is_not_unpickled(tmp_path):
    pickled = io.BytesIO()
    np.save(pickled, np.array([None]), allow_pickle=True)
    with pytest.raises(ValueError, match="damaged"):
        bm.load(edited(tmp_path, member=pickled.getvalue()))
