import pytest

from tests.annotation.mock_server import run_mock_server
from tvseg.benchmarks.servers import run_server


@pytest.fixture(scope="session")
def mock_studio():
    with run_mock_server() as server:
        yield server


@pytest.fixture(scope="session")
def backend_storage(tmp_path_factory):
    return tmp_path_factory.mktemp("storage")


@pytest.fixture(scope="session")
def backend(mock_studio, backend_storage):
    """A service with the API key `key`, connected to `mock_studio`."""
    environment = {"TVSEG_LABEL_STUDIO_URL": mock_studio.url, "TVSEG_LABEL_STUDIO_TOKEN": "secret"}
    environment |= {"TVSEG_API_KEY": "key", "TMPDIR": str(backend_storage)}
    with run_server(env=environment) as server:
        yield server
