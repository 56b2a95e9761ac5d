import pytest

from tests.conformance.formats import FORMATS
from tests.fixtures.plugin import install_example


@pytest.fixture(autouse=True)
def example_format(monkeypatch, tmp_path_factory):
    install_example(monkeypatch, tmp_path_factory.mktemp("packages"))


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
