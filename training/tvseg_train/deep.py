"""`tvseg-train deep`: `tvseg install deep`, with TVSEG_MODEL_DIR as the default output."""

from argparse import ArgumentParser, Namespace

from tvseg.cli import install
from tvseg.settings import get_settings


def add_arguments(parser: ArgumentParser) -> None:
    install.add_location_arguments(parser, "TVSEG_MODEL_DIR, or else the user's data directory")


def run(args: Namespace) -> int:
    args.out = args.out or get_settings().model_dir
    return install.run(args)
