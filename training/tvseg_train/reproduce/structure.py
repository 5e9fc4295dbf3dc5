"""The gain in covering from `cae_structure`, and controls for its network."""

from dataclasses import replace

from tvseg.evaluation.dataset import find_examples
from tvseg.segmentation.merging.structure_network import NETWORK
from tvseg_train.reproduce.report import Cell, Plot, Report, Table, get_covering_curves
from tvseg_train.reproduce.robustness import SyntheticDegradation
from tvseg_train.reproduce.statistics import estimate_gain, resample_ods
from tvseg_train.reproduce.study import Scores, Study, use_model_directory
from tvseg_train.reproduce.sweeps import WIDE_SWEEPS, Sweep

GBS_SWEEP = replace(WIDE_SWEEPS["gbs"], values=[300, 450, 640, 900, 2200, 6000, 12_000, 24_000])
OTHER_SWEEPS = (
    replace(WIDE_SWEEPS["meanshift"], values=[2.5, 3.5, 5, 7, 9.5, 13]),
    Sweep("quickshift", "ratio", [6, 10], {"max_dist": 150}),
    replace(WIDE_SWEEPS["slic"], values=[3.5, 5, 6.5, 8.5, 11, 14]),
    Sweep("watershed", "regions", [4, 6, 9, 14, 20, 30]),
)
CONTROL_STRENGTHS = {"untrained": 0.6, "gradient": 0.6}
"""The best of 0.35, 0.6 and 1 for each guide, on `train`."""

NOISE = SyntheticDegradation("gaussian", 25)


def measure_structure_gains(study: Study) -> Report:
    """each method after cae_structure and after no smoother, with controls"""
    examples = study.list_examples()
    cases = [("gbs", GBS_SWEEP, examples, None), ("gbs, noise 25", GBS_SWEEP, examples, NOISE)]
    if directory := study.second_data_directory:
        second_examples = find_examples(directory)[: study.max_image_count]
        title = f"gbs, {len(second_examples)} of {directory.name}"
        cases.append((title, GBS_SWEEP, second_examples, None))
    cases += [(sweep.method, sweep, examples, None) for sweep in OTHER_SWEEPS]

    rows, panels = [], {}
    for title, sweep, case_examples, degradation in cases:
        grids = {"none": sweep.build_grid("none")}
        grids[NETWORK] = replace(sweep, fixed={}).build_grid(NETWORK)
        runs = {
            name: study.score_examples(f"{title}, {name}", case_examples, grid, degradation)
            for name, grid in grids.items()
        }
        if title == "gbs":
            runs |= _score_controls(study)
        panels[title] = get_covering_curves(runs)
        rows += [_build_row(title, sweep, name, runs) for name in runs]

    notes = [
        ". ".join(map(str, (GBS_SWEEP, *OTHER_SWEEPS))) + ".",
        f"The fixed options apply without a smoother. After `{NETWORK}` and its controls, they "
        "have their defaults. Brackets hold 95% paired bootstrap intervals.",
    ]
    table = Table(f"{len(examples)} `{study.split}` images", rows)
    return Report(f"The gain from {NETWORK}", [table], Plot("regions", "covering", panels), notes)


def _score_controls(study: Study) -> dict[str, Scores]:
    """Score `gbs` after the same filter, with each guide that is not trained."""
    from tvseg_train.structure.controls import save_control_models  # Importing torch takes seconds.

    directory, runs = study.cache_directory / "controls", {}
    save_control_models(directory)
    with use_model_directory(directory):
        for name, strength in CONTROL_STRENGTHS.items():
            grid = replace(GBS_SWEEP, fixed={"model": name}).build_grid(NETWORK, strength=strength)
            runs[f"{name} guide"] = study.score_examples(name, study.list_examples(), grid)
    return runs


def _build_row(title: str, sweep: Sweep, name: str, runs: dict[str, Scores]) -> dict[str, Cell]:
    return {
        "Method": title,
        "Smoother": name,
        "Covering ODS": resample_ods(runs[name])[0],
        "At": sweep.format_best_value(runs[name]),
        "Gain over none": None if name == "none" else estimate_gain(runs[name], runs["none"]),
    }
