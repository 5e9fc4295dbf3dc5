"""The effect of each method's default smoother on its covering."""

from dataclasses import replace

from tvseg.segmentation.registry import METHODS
from tvseg_train.reproduce.report import Cell, Plot, Report, Table, get_covering_curves
from tvseg_train.reproduce.statistics import estimate_gain, resample_ods
from tvseg_train.reproduce.study import Study
from tvseg_train.reproduce.sweeps import WIDE_SWEEPS, Sweep, space_geometrically

REGION_COUNTS = [4.0, 6, 9, 14, 20, 30]
SWEEPS = (
    replace(WIDE_SWEEPS["meanshift"], values=space_geometrically(6, 15, 5)),
    replace(WIDE_SWEEPS["gbs"], values=space_geometrically(250, 1200, 6)),
    replace(WIDE_SWEEPS["quickshift"], values=space_geometrically(70, 150, 4)),
    replace(WIDE_SWEEPS["slic"], values=space_geometrically(6, 13, 6)),
    Sweep("watershed", "regions", REGION_COUNTS),
    Sweep("kmeans", "clusters", [2, 3, 4, 6]),
    Sweep("ncut", "threshold", space_geometrically(0.002, 0.05, 4)),
    Sweep("flat", "tolerance", space_geometrically(0.008, 0.08, 6)),
)
STRENGTHS = {"cae_plus": {"strength": 1.0}}


def compare_default_smoothers(study: Study) -> Report:
    """each method of the papers after its default smoother, after none and after cae_plus 1"""
    examples, panels = study.list_examples(), {}
    rows: list[dict[str, Cell]] = []
    for sweep in SWEEPS:
        default = METHODS[sweep.method].smoother
        runs = {
            name: study.score_examples(
                f"{sweep.method} {name}",
                examples,
                sweep.build_grid(name, **STRENGTHS.get(name, {})),
            )
            for name in dict.fromkeys(("none", default, "cae_plus"))
        }
        panels[sweep.method] = get_covering_curves(runs)
        rows += [
            {
                "Method": sweep.method,
                "Smoother": f"{name} (default)" if name == default else name,
                "Covering ODS": resample_ods(scores)[0],
                "At": sweep.format_best_value(scores),
                "Gain over none": None if name == "none" else estimate_gain(scores, runs["none"]),
            }
            for name, scores in runs.items()
        ]
    table = Table(f"{len(examples)} `{study.split}` images", rows)
    note = ". ".join(map(str, SWEEPS)) + "."
    return Report("Default smoothers", [table], Plot("regions", "covering", panels), [note])
