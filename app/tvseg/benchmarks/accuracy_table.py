"""`tvseg benchmark accuracy --sets`: one table over data sets of several kinds."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tqdm import tqdm

from tvseg.benchmarks.clicks import score_example, summarise_results
from tvseg.errors import BadOption
from tvseg.evaluation.dataset import Example, find_examples, resolve_split
from tvseg.evaluation.summary import pool_scores
from tvseg.jobs.accuracy_sweep import Experiment, score_examples
from tvseg.jobs.ground_truths import EvaluateParams
from tvseg.jobs.options import Options
from tvseg.jobs.select_job import SELECT_METHODS
from tvseg.segmentation.registry import METHODS

Row = dict[str, str | int | float]


@dataclass(frozen=True)
class Kind:
    score: str
    """The score that the field uses. Covering would reward one region on a large background."""

    ignore_label: int | None = None

    specialist: Options = field(default_factory=dict)
    """The method that is made for this kind, if any."""


SCENES, MAPS, CLICKS = Kind("covering"), Kind("covering", ignore_label=0), Kind("clicks_to_90")
KINDS = {
    "clicks": CLICKS,
    "nuclei": Kind("instance_f1", specialist={"method": "instances"}),
    "membranes": Kind("adapted_rand_error", specialist={"method": "membranes"}),
    **dict.fromkeys(["aerial", "buildings", "fields"], MAPS),
}
"""By the name of a set's directory, up to the first hyphen. Any other set is of SCENES."""

BASELINES: dict[str, Options] = {
    "felzenszwalb": {"method": "gbs", "smoother": "none"},
    "one region": {"method": "gbs", "smoother": "none", "regions": 1},
}


def get_default_columns() -> dict[str, Options]:
    installed = (name for name in ("merge", "deep") if not METHODS[name].get_install_hint())
    return {name: {"method": name} for name in installed}


def find_sets(directories: Sequence[Path], split: str | None) -> dict[Path, list[Example]]:
    """Return the examples of each of `directories` that is a data set, or else of those in it."""
    sets: dict[Path, list[Example]] = {}
    for directory in directories:
        children = sorted(directory.iterdir()) if directory.is_dir() else []
        found = dict(_iter_sets([directory], split)) or dict(_iter_sets(children, split))
        if not found:
            raise BadOption(f"--sets {directory} is not a data set, and contains none.")
        sets |= found
    return sets


def _iter_sets(paths: Sequence[Path], split: str | None) -> Iterator[tuple[Path, list[Example]]]:
    for path in paths:
        with suppress(BadOption):  # Not a data set.
            if examples := find_examples(path, resolve_split(path, split)):
                yield path, examples


def score_set(
    path: Path,
    examples: Sequence[Example],
    columns: dict[str, Options],
    executor: Executor,
    workers: int,
) -> Row:
    """Return the set's name, image count and score name, then its score in each column."""
    name = path.resolve().name
    kind = KINDS.get(name.partition("-")[0], SCENES)
    row: Row = {"set": name, "images": len(examples), "score": kind.score}
    track = partial(tqdm, desc=name, total=len(examples), unit="image")
    if kind is CLICKS:
        for column, options in columns.items():
            if options.keys() == {"method"} and options["method"] in SELECT_METHODS:
                scored = executor.map(partial(score_example, method=options["method"]), examples)
                objects = [result for results in track(scored) for result in results]
                row[column] = summarise_results(objects)[kind.score]
        return row
    columns = columns | BASELINES | ({"specialist": kind.specialist} if kind.specialist else {})
    scoring = EvaluateParams(boundaries=False, ignore_label=kind.ignore_label)
    experiment = Experiment(list(columns.values()), scoring)
    scores = pool_scores(list(track(score_examples(examples, experiment, executor, workers))))
    return row | dict(zip(columns, scores[kind.score].tolist(), strict=True))


def format_table(rows: Sequence[Row]) -> str:
    names = list(dict.fromkeys(name for row in rows for name in row))
    cells = [names, *([_format_cell(row.get(name, "")) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = ("  ".join(map(str.ljust, line, widths, strict=True)) for line in cells)
    return "\n".join(line.rstrip() for line in lines)


def _format_cell(value: str | float) -> str:
    return f"{value:.3f}" if isinstance(value, float) else str(value)
