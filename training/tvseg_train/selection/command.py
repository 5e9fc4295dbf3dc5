"""Each round simulates users with the current weights, and fits new ones to their queries."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from tqdm import tqdm

from tvseg.core.model_files import save_model
from tvseg.core.threads import limit_threads
from tvseg.errors import BadOption
from tvseg.evaluation.dataset import find_examples
from tvseg.selection.model import WEIGHTS_ADAPTER, SelectWeights, get_weights_name
from tvseg_train.selection.fit import fit_query_weights
from tvseg_train.selection.initial_weights import INITIAL_WEIGHTS
from tvseg_train.selection.objects import MIN_OBJECT_AREA, TrainingObject, load_objects
from tvseg_train.selection.queries import LabelledQuery, create_first_query, simulate_user

ROUNDS = 2


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--data", type=Path, required=True, help="images/ and truths/, with a label per object"
    )
    parser.add_argument("--method", choices=["merge", "deep"], default="merge")
    parser.add_argument("--rounds", type=int, default=ROUNDS, help=f"default: {ROUNDS}")
    parser.add_argument("--out", type=Path, required=True, help="directory for TVSEG_MODEL_DIR")


def run(args: Namespace) -> int:
    examples, weights = find_examples(args.data), INITIAL_WEIGHTS
    if not (objects := list(load_objects(examples))):
        raise BadOption(f"The truths in {args.data} have no object of {MIN_OBJECT_AREA} pixels.")
    with TemporaryDirectory() as directory_name, limit_threads(1):
        directory = Path(directory_name)
        # The first click comes first, because all later queries depend on it.
        queries = [
            create_first_query(each, args.method, weights, directory)
            for each in tqdm(objects, "Indexing", unit="object")
        ]
        weights = fit_weights(queries, weights)
        for _ in range(args.rounds):
            queries = collect_queries(objects, args.method, weights, directory)
            weights = fit_weights(queries, weights)
    file = f"{get_weights_name(args.method)}.json"
    content = WEIGHTS_ADAPTER.dump_json(weights, indent=2) + b"\n"
    source = f"{len(examples)} images of {args.data.resolve().name}"
    data = [f"Simulated clicks on {len(objects)} objects, crops and collages from {source}"]
    save_model(args.out, file, content, recipe={"rounds": args.rounds}, data=data)
    print(f"Wrote {args.out / file}")
    return 0


def collect_queries(
    objects: list[TrainingObject], method: str, weights: SelectWeights, cache_directory: Path
) -> list[LabelledQuery]:
    queries, first_ious = [], []
    for number, example in enumerate(progress := tqdm(objects, "Simulating", unit="object")):
        own_queries, ious = simulate_user(example, number, method, weights, cache_directory)
        queries += own_queries
        first_ious += ious[:1]
        progress.set_postfix(first_click_iou=f"{np.mean(first_ious):.3f}", refresh=False)
    return queries


def fit_weights(queries: list[LabelledQuery], weights: SelectWeights) -> SelectWeights:
    """A kind of query that did not occur keeps its `weights`."""
    groups = {kind: [each for each in queries if each.query.kind == kind] for kind in weights}
    return {
        kind: fit_query_weights(group, weights[kind]) if group else weights[kind]
        for kind, group in tqdm(groups.items(), "Fitting", unit="model")
    }
