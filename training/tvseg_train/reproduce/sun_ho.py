"""The experiments of Sun and Ho, on their bison image and on a whole split."""

from dataclasses import replace

import numpy as np

from tvseg.errors import BadOption
from tvseg.evaluation.dataset import Example, find_examples
from tvseg.evaluation.summary import pool_scores
from tvseg.imaging.label_maps import read_ground_truths
from tvseg.jobs.accuracy_sweep import expand_grid
from tvseg_train.reproduce.report import Cell, Plot, Report, Table
from tvseg_train.reproduce.statistics import Estimate, resample_scores
from tvseg_train.reproduce.study import Grid, Scores, Study

BISON_IMAGE_NAME = "38092"
SMOOTHERS = "none", "gaussian", "tv"
PUBLISHED = {"gce": (0.2419, 0.2290, 0.2187), "lce": (0.2053, 0.1760, 0.1744)}
SEED_COUNT = 20
MAX_CLUSTER_COUNT = 256
WATERSHED_STRENGTHS = {"gaussian": (0.6, 1.2, 2.4), "tv": (0.05, 0.1, 0.2)}


def measure_kmeans_errors(study: Study) -> Report:
    """Sun and Ho's GCE and LCE of k-means"""
    bison = _keep_first_ground_truth(study, _find_bison(study))
    examples = [_keep_first_ground_truth(study, example) for example in study.list_examples()]
    bison_scores = {
        name: study.score_examples(name, [bison], _build_kmeans_grid(bison, name, SEED_COUNT))[0]
        for name in SMOOTHERS
    }
    split_scores = study.score_examples(
        "all",
        examples,
        lambda example: [_build_kmeans_grid(example, name, 1)[0] for name in SMOOTHERS],
    )
    rows: list[dict[str, Cell]] = [{"Smoother": name} for name in SMOOTHERS]
    for score, published in PUBLISHED.items():
        for row, image_scores, paper_value in zip(
            rows, bison_scores.values(), published, strict=True
        ):
            values, name = image_scores.scores[score], score.upper()
            row |= {
                name: values.mean(),
                f"{name}, s.d.": values.std(),
                f"{name}, paper": paper_value,
            }
    tables = [
        Table(f"The bison, {BISON_IMAGE_NAME}: mean of {SEED_COUNT} seeds", rows),
        Table(f"{len(examples)} `{study.split}` images", _build_change_rows(split_scores)),
    ]
    bars = {
        score.upper(): (SMOOTHERS, pool_scores(split_scores)[score].tolist()) for score in PUBLISHED
    }
    note = "Against each image's first ground truth, with as many clusters as that has regions."
    return Report("k-means after smoothing", tables, Plot("", "error", {"": bars}), [note])


def count_watershed_regions(study: Study) -> Report:
    """Sun and Ho's watershed region counts"""
    all_basins: dict[str, list[object]] = {
        "method": ["watershed"],
        "flat_share": [0],
        "min_size": [1],
    }
    settings = expand_grid(all_basins | {"smoother": ["none"]})
    for name, strengths in WATERSHED_STRENGTHS.items():
        settings += expand_grid(all_basins | {"smoother": [name], "strength": list(strengths)})
    names = [f"{each['smoother']} {each.get('strength', '')}".strip() for each in settings]
    bison = pool_scores(study.score_examples("bison", [_find_bison(study)], settings))
    split_scores = pool_scores(study.score_examples("all", study.list_examples(), settings))
    rows: list[dict[str, Cell]] = [
        {
            "Smoother": name,
            "Regions, bison": round(bison["regions"][index]),
            "Regions, mean": round(split_scores["regions"][index]),
            "Achievable accuracy, mean": split_scores["asa"][index],
        }
        for index, name in enumerate(names)
    ]
    table = Table(f"The bison, and {len(study.list_examples())} `{study.split}` images", rows)
    bars = {"mean": ([name.replace(" ", "\n") for name in names], split_scores["regions"].tolist())}
    return Report("Watershed after smoothing", [table], Plot("", "regions", {"": bars}))


def _find_bison(study: Study) -> Example:
    for example in find_examples(study.data_directory, "val"):
        if example.name == BISON_IMAGE_NAME:
            return example
    raise BadOption(f"{study.data_directory} lacks val/{BISON_IMAGE_NAME} or its ground truth.")


def _keep_first_ground_truth(study: Study, example: Example) -> Example:
    path = study.cache_directory / "first-truths" / f"{example.name}.npy"
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, next(iter(read_ground_truths(example.truths[0].read_bytes()))).labels)
    return replace(example, truths=(path,))


def _build_kmeans_grid(example: Example, smoother: str, seed_count: int) -> Grid:
    clusters = min(len(np.unique(np.load(example.truths[0]))), MAX_CLUSTER_COUNT)
    shared = {"method": "kmeans", "connected": False, "min_size": 1}
    return [
        shared | {"smoother": smoother, "clusters": clusters, "seed": seed}
        for seed in range(seed_count)
    ]


def _build_change_rows(scores: Scores) -> list[dict[str, Cell]]:
    """Tabulate `scores`, which have one setting for each of `SMOOTHERS`."""
    rows: list[dict[str, Cell]] = [{"Smoother": name} for name in SMOOTHERS]
    for score in PUBLISHED:
        resampled, name = resample_scores(scores, score), score.upper()
        for index, row in enumerate(rows):
            change = (
                Estimate.from_resamples(resampled[:, index] - resampled[:, 0]) if index else None
            )
            row |= {name: resampled[0, index], f"{name}, change": change}
    return rows
