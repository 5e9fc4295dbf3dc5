"""`tvseg-train reproduce`: one experiment on BSDS500, as JSON, Markdown and a plot."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from tvseg.core.threads import CPU_COUNT
from tvseg.errors import BadOption
from tvseg_train.reproduce import (
    defaults,
    method_comparison,
    robustness,
    structure,
    sun_ho,
    table1,
    table2,
    table3,
)
from tvseg_train.reproduce.study import Study

EXPERIMENTS = {
    "table1": table1.measure_accuracy,
    "table2": table2.measure_times,
    "table3": table3.cross_validate,
    "kmeans": sun_ho.measure_kmeans_errors,
    "watershed": sun_ho.count_watershed_regions,
    "noise": robustness.score_gbs,
    "merge": robustness.score_merge,
    "defaults": defaults.compare_default_smoothers,
    "structure": structure.measure_structure_gains,
    "methods": method_comparison.compare_methods,
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.epilog = "experiments:" + "".join(
        f"\n  {name:11}{experiment.__doc__}" for name, experiment in EXPERIMENTS.items()
    )
    add = parser.add_argument
    add("experiment", choices=list(EXPERIMENTS), metavar="EXPERIMENT")
    add("--data", type=Path, required=True, metavar="DIR", help="the BSDS500 directory")
    add("--second-data", type=Path, metavar="DIR", help="another labelled set, for structure")
    add("--split", default="test", help="the split to score (default: test)")
    add("--limit", type=int, metavar="N", help="score only the first N images")
    add("--steps", type=int, metavar="N", help="train each network for only N steps")
    add("--jobs", type=int, default=CPU_COUNT, metavar="N", help="images to score in parallel")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("results"),
        metavar="DIR",
        help="for the results, and the cache that a rerun resumes from (default: results)",
    )


def run(args: Namespace) -> int:
    for name in "limit", "steps", "jobs":
        if (value := getattr(args, name)) is not None and value < 1:
            raise BadOption(f"--{name} must be at least 1, not {value}.")
    study = Study(
        args.data,
        args.split,
        args.output / "cache",
        args.limit,
        args.steps,
        args.jobs,
        args.second_data,
    )
    report = EXPERIMENTS[args.experiment](study)
    print(report.write(args.output / args.experiment))
    return 0
