import re
from pathlib import Path

import yaml

from tvseg.settings import Settings

ROOT = Path(__file__).parents[2]
SERVICES = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]


def test_replicas_receive_every_setting():
    names = {entry.partition("=")[0] for entry in SERVICES["tvseg"]["environment"]}
    assert names == {f"TVSEG_{name.upper()}" for name in Settings.model_fields}


def test_training_writes_to_volume_that_replicas_read():
    for name, mount in ("tvseg", "models:/models:ro"), ("train", "models:/models"):
        assert "TVSEG_MODEL_DIR=/models" in SERVICES[name]["environment"]
        assert mount in SERVICES[name]["volumes"]
    stages = re.findall(r"^FROM .* AS (\S+)", (ROOT / "Dockerfile").read_text(), re.M)
    assert SERVICES["train"]["build"]["target"] in stages
