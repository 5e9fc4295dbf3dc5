"""Collects public names through the public interfaces alone, so that it runs on any release.

`data/public_names.json` is its output for version 0.1.0.
"""

import inspect
import json
import re
from contextlib import redirect_stdout, suppress
from io import BytesIO, StringIO

import numpy as np
from PIL import Image

import tvseg

COMMANDS = [
    *("serve", "segment", "smooth", "edges", "evaluate"),
    *(f"benchmark {name}" for name in ("accuracy", "speed", "formats", "load")),
]
TRAINING_COMMANDS = ["", "merge", "deep", "reproduce"]


def list_key_paths(value, prefix=""):
    """Return the dotted path of every key of nested JSON objects."""
    if isinstance(value, list):
        return {path for item in value for path in list_key_paths(item, prefix)}
    if not isinstance(value, dict):
        return set()
    return {
        path
        for key, item in value.items()
        for path in (prefix + key, *list_key_paths(item, f"{prefix}{key}."))
    }


def collect_python_names():
    functions = tvseg.segment, tvseg.smooth, tvseg.tree, tvseg.score, tvseg.Tree.cut
    names = {*tvseg.__all__, *(f"Tree.{name}" for name in dir(tvseg.Tree) if name[0] != "_")}
    for function in functions:
        names |= {f"{function.__name__}.{name}" for name in inspect.signature(function).parameters}
    return names


def collect_flags(main, commands):
    """Return each command's flags, and the choices that its help lists in braces."""
    names = set()
    for command in commands:
        with redirect_stdout(StringIO()) as output, suppress(SystemExit):
            main([*command.split(), "--help"])
        flags = re.findall(r"(?<![\w-])--?[a-z][\w-]*", output.getvalue())
        choices = ",".join(re.findall(r"{([\w,]+)}", output.getvalue())).split(",")
        names |= {f"{command} {name}".strip() for name in flags + choices if name}
    return names


def collect_http_names(client):
    labels = np.arange(4, dtype=np.uint8).reshape(2, 2).repeat(16, 0).repeat(16, 1)
    Image.fromarray(labels * 60).save(png := BytesIO(), "PNG")
    image = {"image": png.getvalue()}
    catalogue = client.get("/methods").json()
    names = {f"route {path}" for path in client.get("/openapi.json").json()["paths"]}
    for section, entries in catalogue.items():
        for name, entry in entries.items():
            keys = [*entry, *entry["schema"]["properties"], *entry.get("uploads", ())]
            names |= {f"{section} {name} {key}" for key in keys}

    responses = {
        "error": client.post("/segment"),
        "health": client.get("/health"),
        "evaluate": client.post("/evaluate", files=image | {"truth": png.getvalue()}),
    }
    for name in "json", "geojson", "coco", "labelstudio", "tree":
        responses[name] = client.post("/segment", params={"format": name}, files=image)
    for name, response in responses.items():
        names |= {f"{name} {path}" for path in list_key_paths(response.json())}
    names |= {f"header {name}" for name in responses["json"].headers if name.startswith("x-")}
    timings = responses["evaluate"].headers["server-timing"]
    names |= {f"stage {name}" for name in re.findall(r"(\w+);dur", timings)}
    table = client.post("/segment?format=csv", files=image).text
    names |= {f"csv {column}" for column in table.splitlines()[0].split(",")}
    for metric, labels in re.findall(r"^(tvseg_\w+){(.*)}", client.get("/metrics").text, re.M):
        names |= {f"metric {metric} {label}" for label in re.findall(r'(\w+)="', labels)}
    return names


def collect_log_keys(log_text):
    lines = (json.loads(line) for line in log_text.splitlines() if line.startswith("{"))
    return {path for line in lines if "status" in line for path in list_key_paths(line)}
