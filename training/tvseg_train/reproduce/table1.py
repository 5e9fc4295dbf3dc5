"""Table 1 of Wang, Yang and Liao, with controls, intervals and a second kind of grid."""

from collections.abc import Mapping

import numpy as np

from tvseg_train.reproduce.report import (
    PAPER_COLUMNS,
    Cell,
    Plot,
    Report,
    Table,
    compute_paper_columns,
    get_covering_curves,
)
from tvseg_train.reproduce.statistics import Estimate, estimate_gain, interpolate_covering
from tvseg_train.reproduce.study import Scores, Study, use_model_directory
from tvseg_train.reproduce.sweeps import NARROW_SWEEPS, WIDE_SWEEPS, Sweep

SMOOTHERS = "none", "cae", "gaussian", "tv"
REGION_COUNTS = 25, 50, 100, 200, 400
PUBLISHED = {
    ("meanshift", "none"): (0.4029, 0.4681, 0.5774, 0.7656, 0.7954, 2.8120, 2.5639, 209.94),
    ("meanshift", "cae"): (0.5006, 0.5608, 0.6086, 0.8000, 0.8229, 2.2450, 2.2537, 60.13),
    ("gbs", "none"): (0.5237, 0.5466, 0.5987, 0.8003, 0.8171, 2.3016, 2.2661, 114.03),
    ("gbs", "cae"): (0.5102, 0.5606, 0.6621, 0.7934, 0.8186, 2.1168, 2.0237, 58.32),
    ("quickshift", "none"): (0.4247, 0.4412, 0.5715, 0.7562, 0.7980, 2.6319, 2.4794, 119.41),
    ("quickshift", "cae"): (0.4339, 0.4658, 0.5982, 0.8045, 0.8362, 2.3238, 2.2164, 64.55),
    ("slic", "none"): (0.4019, 0.4272, 0.5142, 0.7491, 0.7645, 2.8205, 2.7604, 619.45),
    ("slic", "cae"): (0.4155, 0.4489, 0.5246, 0.7621, 0.7873, 2.4656, 2.3945, 278.65),
}

Runs = dict[str, dict[str, Scores]]
"""By method, then by smoother."""


def measure_accuracy(study: Study) -> Report:
    """four methods, with and without a CAE trained on the train and val images"""
    count = len(study.list_examples())
    with use_model_directory(study.train_cae(study.list_images("train", "val"))):
        narrow, wide = (
            _score_runs(study, NARROW_SWEEPS, "narrow"),
            _score_runs(study, WIDE_SWEEPS, "wide"),
        )
    tables = [
        Table("Narrow grids, as in the paper", _build_score_rows(narrow, NARROW_SWEEPS, PUBLISHED)),
        Table("Narrow grids: ODS gain over no smoothing", _build_gain_rows(narrow)),
        Table("Wide grids, around each optimum", _build_score_rows(wide, WIDE_SWEEPS, {})),
        Table("Wide grids: ODS gain over no smoothing", _build_gain_rows(wide)),
        Table(
            "Wide grids: covering gain at equal mean numbers of regions",
            _build_equal_count_rows(wide),
        ),
    ]
    panels = {method: get_covering_curves(runs) for method, runs in wide.items()}
    notes = [
        f"{count} `{study.split}` images. Brackets hold 95% paired bootstrap intervals.",
        f"Narrow grids. {'. '.join(map(str, NARROW_SWEEPS.values()))}.",
        f"Wide grids. {'. '.join(map(str, WIDE_SWEEPS.values()))}.",
    ]
    return Report("Table 1: accuracy", tables, Plot("regions", "covering", panels), notes)


def _score_runs(study: Study, sweeps: Mapping[str, Sweep], kind: str) -> Runs:
    examples = study.list_examples()
    return {
        method: {
            name: study.score_examples(f"{kind} {method} {name}", examples, sweep.build_grid(name))
            for name in SMOOTHERS
        }
        for method, sweep in sweeps.items()
    }


def _build_score_rows(
    runs: Runs, sweeps: Mapping[str, Sweep], published: Mapping[tuple[str, str], tuple[float, ...]]
) -> list[dict[str, Cell]]:
    rows: list[dict[str, Cell]] = []
    for method, by_smoother in runs.items():
        for smoother, scores in by_smoother.items():
            best = {"Best covering at": sweeps[method].format_best_value(scores)}
            rows.append(
                {"Method": method, "Smoother": smoother, **compute_paper_columns(scores), **best}
            )
            if paper_values := published.get((method, smoother)):
                paper_row = dict(zip(PAPER_COLUMNS, paper_values, strict=True))
                rows.append({"Method": method, "Smoother": f"*{smoother}, paper*", **paper_row})
    return rows


def _build_gain_rows(runs: Runs) -> list[dict[str, Cell]]:
    return [
        {
            "Method": method,
            "Smoother": smoother,
            "Covering": estimate_gain(by_smoother[smoother], by_smoother["none"]),
            "Rand": estimate_gain(by_smoother[smoother], by_smoother["none"], "rand_index"),
            "VOI (lower is better)": estimate_gain(
                by_smoother[smoother], by_smoother["none"], "voi"
            ),
        }
        for method, by_smoother in runs.items()
        for smoother in SMOOTHERS[1:]
    ]


def _build_equal_count_rows(runs: Runs) -> list[dict[str, Cell]]:
    """A cell is empty if its region count is outside the range of a sweep or of a resample."""
    rows: list[dict[str, Cell]] = []
    for method, by_smoother in runs.items():
        for smoother in SMOOTHERS[1:]:
            rows.append({"Method": method, "Smoother": smoother})
            for count in REGION_COUNTS:
                smoothed, baseline = (
                    interpolate_covering(by_smoother[name], count) for name in (smoother, "none")
                )
                is_in_range = np.isfinite(smoothed - baseline).all()
                rows[-1][f"{count} regions"] = (
                    Estimate.from_resamples(smoothed - baseline) if is_in_range else None
                )
    return rows
