import pytest

from bmfast._native._builds import load_build, supported_builds


@pytest.fixture(scope="session", params=supported_builds())
def kernels(request):
    """Each extension module that this CPU can run."""
    return load_build(request.param)


@pytest.fixture(scope="session", params=[1, 3], ids="{} threads".format)
def threads(request):
    """A kernel splits its work only when each part has 2e5 multiply-adds, so include a size that large."""
    return request.param
