import pytest

from tests.conformance.formats import FORMATS


@pytest.fixture(scope="session", params=FORMATS)
def format(request):
    return FORMATS[request.param]


@pytest.fixture(scope="session")
def root(format, tmp_path_factory):
    """The recording in this format. Tests that change it take a copy."""
    format.write(folder := tmp_path_factory.mktemp("recording"))
    return folder


@pytest.fixture
def source(format, root):
    return format.open(root)
