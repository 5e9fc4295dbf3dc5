"""Every public name of version 0.1.0 still exists."""

import json
import re
import tomllib
from pathlib import Path

from tests.compatibility import public_names
from tests.serving import wait_until
from tvseg.cli.main import main
from tvseg.settings import Settings
from tvseg_train.cli import main as train_main

ROOT = Path(__file__).parents[2]
RELEASED = json.loads((Path(__file__).parent / "data/public_names.json").read_text())


def find_missing(group, names):
    return sorted(set(RELEASED[group]) - set(names))


def test_python_names_exist():
    assert find_missing("python", public_names.collect_python_names()) == []


def test_command_flags_exist():
    assert find_missing("tvseg", public_names.collect_flags(main, public_names.COMMANDS)) == []


def test_training_flags_exist():
    flags = public_names.collect_flags(train_main, public_names.TRAINING_COMMANDS)
    assert find_missing("tvseg-train", flags) == []


def test_http_names_and_log_keys_exist(server, client):
    assert find_missing("http", public_names.collect_http_names(client)) == []
    wait_until(lambda: '"/metrics"' in server.log.read_text())
    assert find_missing("log", public_names.collect_log_keys(server.log.read_text())) == []


def test_settings_exist():
    variables = (f"TVSEG_{name.upper()}" for name in Settings.model_fields)
    assert find_missing("settings", variables) == []


def test_extras_and_make_targets_exist():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    assert find_missing("extras", project["optional-dependencies"]) == []
    targets = re.findall(r"^([a-z-]+):", (ROOT / "Makefile").read_text(), re.M)
    assert find_missing("make", targets) == []
