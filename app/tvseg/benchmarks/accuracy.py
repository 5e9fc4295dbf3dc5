"""`tvseg benchmark accuracy`: a method's scores on a labelled data set, over a grid of settings."""

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from tvseg.errors import BadOption
from tvseg.evaluation.dataset import Example, find_split_directories, pair_files
from tvseg.evaluation.summary import ImageScores, pool_scores, summarise_scores
from tvseg.jobs.accuracy_sweep import Experiment, expand_grid, score_examples
from tvseg.jobs.executors import add_executor_arguments, open_executor
from tvseg.jobs.ground_truths import EvaluateParams
from tvseg.jobs.options import Options, OptionsParser

FORMAT_VERSION = 1
MAX_SETTINGS = 1000
CELL_METHODS, CELL_SCORES = ("instances", "membranes"), ("instance_f1", "adapted_rand_error")
LIST_OPTIONS = frozenset({"bands"})
"""Options whose single value contains commas."""


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "options",
        nargs="*",
        metavar="OPTION=VALUES",
        help="options of /evaluate: method=gbs, k=100,300,900, or level=0.1:0.9:17 for 17 steps",
    )
    parser.add_argument("--data", type=Path, help="BSDS500, or a directory with images and truths")
    parser.add_argument(
        "--sets",
        type=Path,
        nargs="+",
        metavar="DIR",
        help="instead of --data: data sets, or their parent, for one table with baselines",
    )
    parser.add_argument("--split", help="subdirectory of both (default: test, if there is one)")
    parser.add_argument("--images", type=Path, help="instead of --data: the directory of images")
    parser.add_argument(
        "--truths", type=Path, help="instead of --data: the directory of ground truth"
    )
    parser.add_argument("--limit", type=int, metavar="N", help="only the first N images")
    parser.add_argument(
        "--json", type=Path, metavar="FILE", help="also write the results to this file"
    )
    add_executor_arguments(parser)


def run(args: Namespace) -> int:
    if args.limit is not None and args.limit < 1:
        raise BadOption("--limit must be at least 1.")
    if args.sets:
        return _run_sets(args)
    experiment, examples = _parse_experiment(args.options), _find_examples(args)
    if args.json:
        args.json.touch()  # A wrong path should fail before the work.
    with open_executor(args) as (executor, workers):
        scored = score_examples(examples, experiment, executor, workers)
        image_scores = list(tqdm(scored, total=len(examples), unit="image"))
    print(_format_tables(experiment.settings, image_scores))
    if args.json:
        args.json.write_text(
            json.dumps(_build_report(experiment, examples, image_scores), indent=1) + "\n"
        )
    return 0


def _run_sets(args: Namespace) -> int:
    from tvseg.benchmarks import accuracy_table

    experiment = _parse_experiment(args.options)
    if args.data or args.images or args.truths or experiment.scoring.model_fields_set:
        raise BadOption("--sets takes no --data, --images, --truths or scoring option.")
    columns = dict(
        zip(_format_setting_names(experiment.settings), experiment.settings, strict=True)
    )
    columns = columns if args.options else accuracy_table.get_default_columns()
    sets = accuracy_table.find_sets(args.sets, args.split)
    if args.json:
        args.json.touch()
    with open_executor(args) as (executor, workers):
        rows = [
            accuracy_table.score_set(path, examples[: args.limit], columns, executor, workers)
            for path, examples in sets.items()
        ]
    print(accuracy_table.format_table(rows))
    if args.json:
        report = {"format_version": FORMAT_VERSION, "sets": rows}
        args.json.write_text(json.dumps(report, indent=1) + "\n")
    return 0


def _parse_experiment(arguments: Sequence[str]) -> Experiment:
    options = {}
    for argument in arguments:
        name, _, text = argument.partition("=")
        if not text or name in options:
            raise BadOption(
                f"Invalid argument {argument!r}. Give each option once, such as k=100,300,900."
            )
        options[name] = text
    scoring = {name: options.pop(name) for name in EvaluateParams.model_fields if name in options}
    axes = {
        name: [text] if name in LIST_OPTIONS else _parse_values(text)
        for name, text in options.items()
    }
    if (size := prod(map(len, axes.values()))) > MAX_SETTINGS:
        raise BadOption(f"The grid has {size} settings. The limit is {MAX_SETTINGS}.")
    return Experiment(expand_grid(axes), OptionsParser(scoring).parse_params(EvaluateParams))


def _parse_values(text: str) -> list[str]:
    if ":" not in text:
        return text.split(",")
    try:
        first, last, count = text.split(":")
        if 2 <= int(count) <= MAX_SETTINGS:
            return [f"{value:.10g}" for value in np.linspace(float(first), float(last), int(count))]
    except ValueError:
        pass
    raise BadOption(f"{text!r} is not FIRST:LAST:COUNT, with a count from 2 to {MAX_SETTINGS}.")


def _find_examples(args: Namespace) -> list[Example]:
    if args.data and not (args.images or args.truths):
        images, truths = find_split_directories(args.data, args.split)
    elif args.images and args.truths and not args.data:
        images, truths = args.images / (args.split or ""), args.truths / (args.split or "")
    else:
        raise BadOption("Give either --data, --sets, or both --images and --truths.")
    examples = pair_files(images, truths)
    if unlabelled := [example.name for example in examples if not example.truths]:
        print(
            f"Skipped for lack of ground truth: {len(unlabelled)}, such as {unlabelled[0]}.",
            file=sys.stderr,
        )
    return [example for example in examples if example.truths][: args.limit]


def _format_tables(settings: Sequence[Options], image_scores: Sequence[ImageScores]) -> str:
    curves, summary, names = (
        pool_scores(image_scores),
        summarise_scores(image_scores),
        _format_setting_names(settings),
    )
    width = max(map(len, [*names, "rand_index"]))
    scores = list(summary)
    if any(options.get("method") in CELL_METHODS for options in settings):
        scores += CELL_SCORES
    columns = {score: max(12, len(score) + 2) for score in scores}
    header = "".join(f"{score:>{size}}" for score, size in columns.items())
    lines = [f"{'setting':{width}}{'regions':>12}{header}"]
    for index, name in enumerate(names):
        cells = "".join(f"{curves[score][index]:{size}.4f}" for score, size in columns.items())
        lines.append(f"{name:{width}}{curves['regions'][index]:12.1f}{cells}")
    lines += ["", f"{f'{len(image_scores)} images':14}{'ODS':>8}{'OIS':>8}{'Best':>8}  ODS setting"]
    for score, row in summary.items():
        cells = "".join(f"{row[key]:8.4f}" for key in ("ods", "ois", "best") if key in row)
        lines.append(f"{score:14}{cells:24}  {names[row['setting']]}")
    return "\n".join(lines)


def _format_setting_names(settings: Sequence[Options]) -> list[str]:
    """Name each setting by the options that vary, or by all options if none varies."""
    varying = [name for name in settings[0] if len({each[name] for each in settings}) > 1]
    shown = varying or list(settings[0])
    return [" ".join(f"{name}={each[name]}" for name in shown) or "defaults" for each in settings]


def _build_report(
    experiment: Experiment, examples: Sequence[Example], image_scores: Sequence[ImageScores]
) -> dict[str, Any]:
    return {
        "format_version": FORMAT_VERSION,
        "settings": experiment.settings,
        "scoring": experiment.scoring.model_dump(),
        "summary": summarise_scores(image_scores),
        "by_setting": {name: curve.tolist() for name, curve in pool_scores(image_scores).items()},
        "by_picture": {
            example.name: {name: curve.tolist() for name, curve in result.scores.items()}
            for example, result in zip(examples, image_scores, strict=True)
        },
    }
