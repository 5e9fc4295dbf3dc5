"""Seeded corruption of generated uploads, and options at their limits: never a 500, hang or crash.

TVSEG_FUZZ_ROUNDS multiplies the number of requests.
"""

import os
import random
import sys
from contextlib import suppress
from io import BytesIO
from itertools import product

import numpy as np
import pytest
import tifffile
from PIL import Image

from tvseg.api.methods import list_methods
from tvseg.core.context import JobContext
from tvseg.core.jit import Kernel
from tvseg.errors import TvsegError
from tvseg.jobs.inputs import InputFiles
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.warmup import warm_up
from tvseg.segmentation.registry import METHODS

ROUNDS = int(os.environ.get("TVSEG_FUZZ_ROUNDS", 1))
SHAPES = [(1, 1), (1, 37), (29, 1), (2, 2), (5, 5), (17, 33), (40, 64)]
CONTAINERS = ["JPEG", "PNG", "WEBP", "GIF", "BMP", "PPM", "TIFF", "AVIF", "16-bit TIFF", "NPY"]
TARGETS = [
    ("/segment", method) for method, entry in METHODS.items() if not entry.get_install_hint()
]
TARGETS += [("/evaluate", "gbs"), ("/smooth", None), ("/edges", None), ("/measure", None)]
INPUT_SPECIFIC_OPTIONS = {"page", "bands", "axes", "overview", "depth_weight", "model"}
INPUT_SPECIFIC_OPTIONS |= {"stack", "anisotropy"}
"""Nearly every random value of these is rejected before a kernel runs, so they are sent rarely."""


def make_image(rng, shape):
    noise = np.random.default_rng(rng.getrandbits(32)).random((*shape, 5))
    values = rng.choice([noise, noise * 0, noise.round(), np.cumsum(noise, 1) / shape[1]])
    file, container = BytesIO(), rng.choice(CONTAINERS)
    if container in ("16-bit TIFF", "NPY"):
        pixels = (values[..., : rng.randint(1, 5)] * 30_000).astype(rng.choice("Hhifd"))
        if pixels.dtype.kind == "f":
            pixels[noise[..., 0] < rng.choice([0, 0.3, 1])] = rng.choice([np.nan, np.inf, 3e38])
        if container == "NPY":
            np.save(file, pixels)
        else:
            layout = {"planarconfig": "contig"} if pixels.shape[2] > 1 else {}
            squeezed = pixels if layout else pixels[..., 0]
            tifffile.imwrite(file, squeezed, photometric="minisblack", compression="zlib", **layout)
    else:
        modes = ["L", "RGB"] + ["RGBA"] * (container in ("PNG", "WEBP", "TIFF"))
        image = Image.fromarray((values[..., :4] * 255).astype("u1")).convert(rng.choice(modes))
        image.save(file, container)
    return file.getvalue()


def make_label_map(rng, shape):
    file = BytesIO()
    labels = np.random.default_rng(rng.getrandbits(32)).integers(0, rng.choice([1, 2, 9]), shape)
    Image.fromarray(labels.astype("u1")).save(file, "PNG")
    return file.getvalue()


def corrupt_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        offset = rng.randrange(min(len(data), rng.choice([200, len(data)])))
        data[offset : offset + rng.choice([0, 1, 1, 1, 4])] = rng.choice(
            [b"\0", b"\xff", rng.randbytes(1)]
        )
    return bytes(data[: rng.choice([len(data)] * 4 + [rng.randrange(len(data))])])


def choose_extreme_options(rng, schema):
    """Return some of an entry's options, each at a limit or near one."""
    options = {}
    for name, declared in schema["properties"].items():
        rule = declared.get("anyOf", [declared])[0]
        low = rule.get("minimum", rule.get("exclusiveMinimum", 0) + 1e-30)
        numbers = [low, low + 1, low + 7, rule.get("maximum", 10**30)]
        others = {"boolean": [True, False], "string": ["1", "2,1", "<é'\"\0>"]}
        if rng.random() < (0.02 if name in INPUT_SPECIFIC_OPTIONS else 0.3):
            options[name] = rng.choice(rule.get("enum") or others.get(rule["type"], numbers))
    return options


def make_request(rng, registries, route, method=None):
    shape, entries = rng.choice(SHAPES), {}
    options = choose_extreme_options(rng, registries["routes"][route]["schema"])
    if "smoother" in registries["routes"][route]["defaults"]:
        entries["smoother"] = rng.choice(list(registries["smoothers"].items()))
    if method:
        entries["method"] = method, registries["methods"][method]
    if formats := {"/segment": "formats", "/smooth": "picture_formats"}.get(route):
        entries["format"] = rng.choice(list(registries[formats].items()))
    for selector, (name, entry) in entries.items():
        options |= {selector: name} | choose_extreme_options(rng, entry["schema"])
    if method == "instances":
        options.pop("regions", None)  # Always rejected, which leaves too few requests that run.
    files = {"image": make_image(rng, shape)}
    for name in registries["routes"][route]["uploads"]:
        probabilities = {
            "truth": 0.9,
            "labels": route == "/measure",
            "mask": 0.2,
            "depth": 0.2,
            "markers": 0.5 * (method == "watershed"),
        }
        if rng.random() < probabilities.get(name, 0):
            files[name] = (make_image if name == "depth" else make_label_map)(rng, shape)
    if rng.random() < 0.4:
        name = rng.choice(list(files))
        files[name] = corrupt_bytes(rng, files[name])
    return {"params": options, "files": files}


@pytest.mark.parametrize(("route", "method"), TARGETS)
def test_every_request_succeeds_or_is_rejected_with_cause(client, server, route, method):
    registries, statuses = client.get("/methods").json(), []
    for seed in range(40 * ROUNDS):
        request = make_request(random.Random(f"{route}{method}{seed}"), registries, route, method)
        response = client.post(route, **request)
        context = f"seed {seed}: {response.url}"
        assert response.status_code in (200, 413, 415, 422), (
            context,
            server.log.read_text()[-3000:],
        )
        assert response.is_success or len(response.json()["detail"]) > 20, context
        statuses.append(response.status_code)
    assert statuses.count(200) > len(statuses) / 5


def list_compiled_kernels():
    modules = [module for name, module in sys.modules.items() if name.startswith("tvseg.")]
    kernels = {v for m in modules for v in vars(m).values() if isinstance(v, Kernel)}
    return {(k.__module__, k.__name__, str(types)) for k in kernels for types in k.entry_points}


def test_warm_up_compiles_every_kernel_that_requests_use():
    warm_up()
    warm, registries = list_compiled_kernels(), list_methods()
    for (route, method), seed in product(TARGETS, range(20 * ROUNDS)):
        request = make_request(random.Random(f"{route}{method}{seed}"), registries, route, method)
        files = InputFiles({name: [data] for name, data in request["files"].items()})
        operation = OPERATIONS[route[1:]]
        with suppress(TvsegError):
            operation.run(files, operation.parse_job(request["params"]), JobContext())
    assert len(warm) > 20
    assert not (cold := list_compiled_kernels() - warm), "\n".join(map(str, sorted(cold)))
