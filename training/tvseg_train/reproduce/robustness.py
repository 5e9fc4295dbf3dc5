"""The fraction of the covering lost to noise or compression that each smoother recovers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal
from zlib import crc32

import numpy as np

from tvseg.core.decoded_image import DecodedImage
from tvseg_train.degradation import add_gaussian_noise, add_poisson_noise, compress_jpeg
from tvseg_train.reproduce.report import Cell, Plot, Report, Table, get_covering_curves
from tvseg_train.reproduce.statistics import estimate_gain, resample_ods
from tvseg_train.reproduce.study import Scores, Study
from tvseg_train.reproduce.sweeps import WIDE_SWEEPS, Sweep, space_geometrically, space_linearly


@dataclass(frozen=True)
class SyntheticDegradation:
    """Degrades an 8-bit RGB image. The noise is seeded by the name of the image."""

    kind: Literal["gaussian", "photon", "jpeg"]
    amount: int
    """Sigma on 0..255, the photon count at white, or the JPEG quality."""

    def __call__(self, image: DecodedImage) -> DecodedImage:
        pixels = image.pixels / np.float32(255)
        rng = np.random.default_rng(crc32(image.name.encode()))
        if self.kind == "jpeg":
            pixels = compress_jpeg(pixels, self.amount)
        else:
            add_noise = add_gaussian_noise if self.kind == "gaussian" else add_poisson_noise
            pixels = add_noise(pixels, self.amount, rng)
        return replace(image, pixels=np.rint(pixels * 255).astype(np.uint8))


CONDITIONS = {
    "clean": None,
    "Gaussian noise, sigma 25": SyntheticDegradation("gaussian", 25),
    "photon noise, 50 at white": SyntheticDegradation("photon", 50),
    "JPEG quality 10": SyntheticDegradation("jpeg", 10),
}
GBS_SWEEP = replace(WIDE_SWEEPS["gbs"], values=space_geometrically(150, 1100, 8))
MERGE_SWEEP = Sweep("merge", "level", space_linearly(0.24, 0.88, 17))
BEST_ON_TRAIN = "cae_plus 2"
COMMON_SMOOTHERS = "none", "cae_plus 1", BEST_ON_TRAIN, "cae", "tv", "tv 0.4", "gaussian"
OTHER_STRENGTHS = "tv 0.2", "tv 0.8", "gaussian 0.6", "gaussian 2", "gaussian 3"
"""They bracket the optimum of each control under Gaussian noise."""


def score_gbs(study: Study) -> Report:
    """GbS after each smoother, on clean, noisy and compressed images"""
    smoothers: dict[str, Sequence[str]] = dict.fromkeys(CONDITIONS, COMMON_SMOOTHERS)
    smoothers["Gaussian noise, sigma 25"] = COMMON_SMOOTHERS + OTHER_STRENGTHS
    return _build_report(study, GBS_SWEEP, smoothers)


def score_merge(study: Study) -> Report:
    """the same for merge, after cae_plus, denoise and no smoother"""
    return _build_report(
        study, MERGE_SWEEP, dict.fromkeys(CONDITIONS, ("none", "cae_plus 1", "denoise"))
    )


def _build_report(study: Study, sweep: Sweep, smoothers: Mapping[str, Sequence[str]]) -> Report:
    runs = {
        condition: {name: _score_condition(study, sweep, condition, name) for name in names}
        for condition, names in smoothers.items()
    }
    clean = runs["clean"]["none"]
    tables = [Table(condition, _build_rows(sweep, each, clean)) for condition, each in runs.items()]
    panels = {
        condition: get_covering_curves({name: each[name] for name in smoothers["clean"]})
        for condition, each in runs.items()
    }
    note = (
        f"{len(clean)} `{study.split}` images. {sweep}. A number after a smoother is its "
        "strength. Brackets hold 95% paired bootstrap intervals."
    )
    title = f"`{sweep.method}` on degraded images"
    return Report(title, tables, Plot("regions", "covering", panels), [note])


def _score_condition(study: Study, sweep: Sweep, condition: str, smoother: str) -> Scores:
    name, _, strength = smoother.partition(" ")
    grid = sweep.build_grid(name, strength=float(strength)) if strength else sweep.build_grid(name)
    return study.score_examples(
        f"{condition}, {smoother}", study.list_examples(), grid, CONDITIONS[condition]
    )


def _build_rows(sweep: Sweep, runs: Mapping[str, Scores], clean: Scores) -> list[dict[str, Cell]]:
    covering_loss = estimate_gain(clean, runs["none"]).value
    best = BEST_ON_TRAIN if BEST_ON_TRAIN in runs else "cae_plus 1"
    rows: list[dict[str, Cell]] = []
    for name, scores in runs.items():
        recovered = estimate_gain(scores, runs["none"])
        rows.append(
            {
                "Smoother": name,
                "Covering ODS": resample_ods(scores)[0],
                "At": sweep.format_best_value(scores),
                "Gain over none": None if name == "none" else recovered,
                "Recovered": f"{recovered.value / covering_loss:.0%}"
                if covering_loss > 0 and name != "none"
                else None,
                f"Minus {best}": None if name == best else estimate_gain(scores, runs[best]),
            }
        )
    return rows
