"""`tvseg evaluate`."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tvseg.cli.flags import add_operation_flags, get_options, get_upload_paths
from tvseg.core.threads import CPU_COUNT
from tvseg.jobs.inputs import read_input_files
from tvseg.jobs.registry import OPERATIONS
from tvseg.jobs.spec import JobSpec, run_job

EVALUATE = OPERATIONS["evaluate"]


def add_arguments(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s (IMAGE | --labels FILE) [--truth FILE ...] [options]"
    parser.add_argument("image", nargs="?", type=Path, metavar="IMAGE", help="an image to segment")
    add_operation_flags(parser, EVALUATE)


def run(args: Namespace) -> int:
    paths = get_upload_paths(args) | ({"image": [args.image]} if args.image else {})
    primary_input = EVALUATE.get_primary_input(paths)
    files = read_input_files(paths, paths[primary_input][0].name)
    result = run_job(JobSpec("evaluate", get_options(args), files), thread_count=CPU_COUNT).output
    print(json.dumps(json.loads(result.content, object_hook=_remove_label_maps), indent=2))
    return 0


def _remove_label_maps(json_object: dict[str, object]) -> dict[str, object]:
    """Omit the Base64 label maps, which `tvseg segment` writes as files."""
    return {key: value for key, value in json_object.items() if key != "labels_png"}
