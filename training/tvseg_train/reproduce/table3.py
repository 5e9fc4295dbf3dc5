"""Table 3 of Wang, Yang and Liao: the effect of the CAE's training set."""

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
from tvseg_train.reproduce.statistics import estimate_gain
from tvseg_train.reproduce.study import Scores, Study, use_model_directory
from tvseg_train.reproduce.sweeps import NARROW_SWEEPS

SPLITS = "train", "val", "test"
HALVES = "D1", "D2"
PUBLISHED = {
    ("D1", "D1"): (0.5048, 0.5739, 0.6589, 0.7506, 0.8053, 2.1441, 1.9805, 60.724),
    ("D1", "D2"): (0.5072, 0.5795, 0.6635, 0.7587, 0.8088, 2.1063, 1.9542, 58.052),
    ("D2", "D1"): (0.5018, 0.5705, 0.6560, 0.7750, 0.8239, 2.1876, 2.0417, 59.417),
    ("D2", "D2"): (0.5176, 0.5802, 0.6648, 0.7812, 0.8287, 2.1092, 2.0196, None),
}

Runs = dict[str, dict[str, Scores]]
"""By the half that is scored, then by what the network was trained on."""


def cross_validate(study: Study) -> Report:
    """GbS after CAEs trained on either half of all images, and after the shipped one"""
    runs = _score_runs(study)
    tables = [
        Table("Scores", _build_score_rows(runs)),
        Table("Shipped minus BSDS-trained", _build_difference_rows(runs)),
    ]
    panels = {f"scored on {half}": get_covering_curves(runs[half]) for half in HALVES}
    sizes = " and ".join(f"{len(runs[half]['shipped'])} in {half}" for half in HALVES)
    note = f"Scored images, which have ground truth: {sizes}. {NARROW_SWEEPS['gbs']}."
    return Report("Table 3: cross-validation", tables, Plot("regions", "covering", panels), [note])


def _score_runs(study: Study) -> Runs:
    paths = study.list_images(*SPLITS)
    shuffled = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))]
    halves = {half: shuffled[index::2] for index, half in enumerate(HALVES)}
    examples = [example for split in SPLITS for example in study.list_examples(split)]
    directories = {half: study.train_cae(half_paths) for half, half_paths in halves.items()}
    runs: Runs = {half: {} for half in HALVES}
    for trained, directory in (*directories.items(), ("shipped", None)):
        with use_model_directory(directory):
            for half, half_paths in halves.items():
                scored = [example for example in examples if example.image in half_paths]
                title = f"{trained} on {half}"
                runs[half][trained] = study.score_examples(
                    title, scored, NARROW_SWEEPS["gbs"].build_grid("cae")
                )
    return runs


def _build_score_rows(runs: Runs) -> list[dict[str, Cell]]:
    rows: list[dict[str, Cell]] = []
    for half, by_network in runs.items():
        for trained, scores in by_network.items():
            rows.append({"Scored on": half, "Trained on": trained, **compute_paper_columns(scores)})
            if paper_values := PUBLISHED.get((trained, half)):
                paper_row = dict(zip(PAPER_COLUMNS, paper_values, strict=True))
                rows.append({"Scored on": half, "Trained on": f"*{trained}, paper*", **paper_row})
    return rows


def _build_difference_rows(runs: Runs) -> list[dict[str, Cell]]:
    pooled = {name: runs["D1"][name] + runs["D2"][name] for name in runs["D1"]}
    return [
        {
            "Scored on": scored,
            "Trained on": half,
            "Covering ODS": estimate_gain(each["shipped"], each[half]),
        }
        for scored, each in (runs | {"both": pooled}).items()
        for half in HALVES
    ]
