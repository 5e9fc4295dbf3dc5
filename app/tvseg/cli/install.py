"""`tvseg install deep`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", choices=["deep"], help="the model to install")
    add_location_arguments(parser, "the user's data directory")


def add_location_arguments(parser: ArgumentParser, default_output: str) -> None:
    parser.add_argument(
        "--source",
        type=Path,
        metavar="DIR",
        help="a local copy of facebook/dinov2-small (default: download its 88 MB)",
    )
    parser.add_argument(
        "-o", "--out", type=Path, metavar="DIR", help=f"model directory (default: {default_output})"
    )


def run(args: Namespace) -> int:
    from tvseg.core.models import get_model_store, get_user_directory
    from tvseg.installation.dinov2 import REPOSITORY, install_dinov2

    directory = args.out or get_user_directory()
    directory.mkdir(parents=True, exist_ok=True)  # An invalid path fails before the download.
    is_repository_id = args.source == Path(REPOSITORY) and not args.source.exists()
    install_dinov2(None if is_repository_id else args.source, directory)
    print(f"Installed {directory / 'deep.onnx'}.")
    active_directory = get_model_store().find_directory("deep")
    if not (active_directory and active_directory.samefile(directory)):
        print(f"To use this copy, set TVSEG_MODEL_DIR={directory.resolve()}")
    return 0
