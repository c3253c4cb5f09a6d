import errno
import os

import pytest

from bmfast._storage._atomic import atomic_write, check_writable


def test_replaces_a_file_and_keeps_its_mode_and_links(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.write_bytes(b"old")
    target.chmod(0o640)
    link.symlink_to(target)
    with atomic_write(link) as file:
        file.write(b"new")
        assert target.read_bytes() == b"old"
    assert target.read_bytes() == b"new"
    assert link.is_symlink()
    assert target.stat().st_mode & 0o777 == 0o640
    assert sorted(os.listdir(tmp_path)) == ["link", "target"]


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space left on device")])
def test_a_fault_leaves_the_earlier_file_whole(tmp_path, fault):
    path = tmp_path / "out.csv"
    path.write_bytes(b"old")
    with pytest.raises(type(fault)), atomic_write(path) as file:
        file.write(b"half")
        raise fault
    assert path.read_bytes() == b"old"
    assert os.listdir(tmp_path) == ["out.csv"]


def test_a_bad_path_is_named_before_any_work(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"cannot write .*out\.csv: its folder does not exist"):
        check_writable(tmp_path / "absent" / "out.csv")
    with pytest.raises(IsADirectoryError, match="folder"):
        check_writable(tmp_path)
    check_writable(tmp_path / "fine.csv")
    assert os.listdir(tmp_path) == []


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    with atomic_write(pipe) as file:
        file.write(b"through")
    assert os.read(reader, 100) == b"through"
    os.close(reader)
    assert pipe.is_fifo()
