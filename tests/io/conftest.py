import pytest

from bmfast._io import ReadOptions, read


@pytest.fixture
def opened(tmp_path):
    """Read text or bytes as a file."""

    def open_as_file(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, ReadOptions(**options))

    return open_as_file
