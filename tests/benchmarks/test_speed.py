import json
import os
import sys

import numpy as np
import pytest
from PIL import Image

from tvseg.benchmarks import samples, timing
from tvseg.benchmarks.cases.case import Baseline, BenchmarkCase, Sample, TimedResult, require_module
from tvseg.benchmarks.cases.registry import CASES
from tvseg.benchmarks.speed import format_table_rows
from tvseg.cli.main import main

TINY = Sample(np.random.default_rng(0).integers(0, 256, (20, 30, 3), np.uint8))


def run_speed_benchmark(*flags):
    return main(["benchmark", "speed", *map(str, flags)])


def test_implementations_alternate_and_row_reports_ratio_and_fidelity():
    calls = []

    def make_implementation(name, seconds):
        return lambda _: lambda: calls.append(name) or TimedResult(len(name), seconds)

    baselines = (
        Baseline("theirs", make_implementation("theirs", 0.015)),
        Baseline(
            "absent", make_implementation("absent", 1), require_module("no_such_module", "absent")
        ),
        Baseline("slow", make_implementation("slow", 1), slow=True),
    )
    case = BenchmarkCase(
        make_implementation("ours", 0.003),
        baselines,
        lambda _, n: {"size": n},
        lambda a, b: {"gap": b - a},
    )
    rows = format_table_rows(timing.run_case("job", case, "12mp", [TINY]))
    assert calls[:20] == ["ours", "theirs"] * 10
    assert rows[0].startswith("| `job` | 12 MP | 3 | 5,000 |")
    assert rows[0].endswith("| theirs | 15 | 5x | size 4 / 6, gap 2 |")
    assert "absent: pip install absent" in rows[1]
    assert "too slow" in rows[2]


def test_peak_memory_counts_our_arrays():
    case = BenchmarkCase(lambda sample: lambda: np.ones(sample.rgb.size * 1000, np.uint8), ())
    assert timing.run_case("job", case, "small", [TINY]).peak_bytes_per_pixel == pytest.approx(
        3000, 0.01
    )


# scikit-image's `reconstruction`, in a baseline, uses a deprecated feature of NumPy.
@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning:skimage")
@pytest.mark.parametrize("job", [job for job in CASES if job != "request"])
def test_every_job_runs(job, monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(samples.SIZES, "small", (48, 64))
    monkeypatch.setattr(samples, "FREE_PHOTOS", ["chelsea"])
    monkeypatch.setattr(timing, "MAX_REPEATS", 1)
    assert (
        run_speed_benchmark("--jobs", job, "--sizes", "small", "--json", tmp_path / "speed.json")
        == 0
    )
    (result,) = json.loads((tmp_path / "speed.json").read_text())["races"]
    for measurement in result["ours"], *result["peers"]:
        assert measurement["milliseconds"] or measurement["note"].startswith("absent")
    assert f"| `{job}` |" in capsys.readouterr().out


def test_data_set_ground_truth_scores_each_implementation(shared, capsys):
    assert (
        run_speed_benchmark(
            "--jobs", "slic", "--sizes", "small", "--data", shared / "bsds500", "--count", 1
        )
        == 0
    )
    assert "asa 0.9" in capsys.readouterr().out


def test_user_images_are_resized_to_each_size(tmp_path):
    Image.fromarray(TINY.rgb[..., 0]).save(tmp_path / "grey.png")
    own = samples.load_images([tmp_path / "grey.png"], TINY.setup)
    for size in "small", "2mp":
        assert samples.resize_samples(own, size)[0].rgb.shape == (*samples.SIZES[size], 3)


def test_missing_edison_is_reported_and_affinity_is_restored(capsys):
    cores = getattr(os, "sched_getaffinity", lambda _: None)
    before = cores(0)
    assert (
        run_speed_benchmark(
            "--jobs", "meanshift", "--sizes", "small", "--edison-python", sys.executable
        )
        == 0
    )
    assert "cannot import pymeanshift" in capsys.readouterr().out
    assert cores(0) == before


@pytest.mark.parametrize("flags", [("--count", 3), ("--pictures", "no-such.jpg"), ("--data", ".")])
def test_invalid_arguments_exit_with_message(flags, capsys):
    assert run_speed_benchmark(*flags) == 1
    assert capsys.readouterr().err.startswith("tvseg: ")
