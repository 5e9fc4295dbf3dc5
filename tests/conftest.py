import os
from copy import deepcopy
from hashlib import sha256
from pathlib import Path
from pickle import dumps
from threading import Lock

import pytest
from cachetools import LRUCache, cached

from tvseg.core.onnx import get_session


@pytest.fixture(scope="session", autouse=True)
def state_directory(tmp_path_factory):
    """Keep the records of the commands' outputs out of the user's home directory."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The directory of public samples: bsds500, bsds500-reference and formats."""
    directory = os.environ.get("TVSEG_TEST_DATA")
    if not directory:
        pytest.skip("TVSEG_TEST_DATA does not name the directory of public samples")
    return Path(directory)


@pytest.fixture(scope="module")
def cached_networks():
    """Run a network once for each input. That of `deep` is slow even for a single pixel."""
    session_type = type(get_session("cae"))

    def create_key(session, output_names, inputs):
        return session, sha256(dumps((output_names, inputs))).digest()

    run = cached(LRUCache(64), create_key, Lock())(session_type.run)
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(session_type, "run", lambda *arguments: deepcopy(run(*arguments)))
        yield
