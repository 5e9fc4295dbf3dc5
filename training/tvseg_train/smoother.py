"""`tvseg-train`: train a smoother, and save it in a model directory."""

import os
import sys
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from math import inf
from pathlib import Path

from tvseg.errors import BadOption
from tvseg.settings import get_settings
from tvseg_train.images import ImageSet, load_free_images, load_free_photos
from tvseg_train.recipes import DEFAULT_RECIPES, METHOD_NETWORKS, Recipe, build_paper_recipe
from tvseg_train.user_images import load_directory_images

MAX_LISTED_FILES = 20


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--network", choices=list(DEFAULT_RECIPES), default="cae", help="(default: cae)")
    add(
        "--images",
        type=Path,
        nargs="+",
        action="extend",
        metavar="DIR",
        help="directories of images, searched recursively (default: the built-in free images)",
    )
    add("--recipe", choices=["fast", "paper"], default="fast", help="Adam, or the paper's SGD")
    add("--tv", type=float, metavar="WEIGHT", help="weight of the TV loss, for values on 0..1")
    add("--steps", type=int, metavar="N", help="total number of steps of all stages")
    add("--seed", type=int, default=0, metavar="N", help="random seed (default: 0)")
    add(
        "-o",
        "--output",
        type=Path,
        default=Path("trained"),
        metavar="DIR",
        help="TVSEG_MODEL_DIR, or its subdirectory NAME for model=NAME (default: trained)",
    )


def run(args: Namespace) -> int:
    _validate_arguments(args)
    if args.images:
        images = load_directory_images(args.images, args.seed)
    elif args.network in METHOD_NETWORKS:
        images = ImageSet([], [], [])
    elif args.network == "cae_structure":  # It generates its own synthetic images.
        images = load_free_photos()
    else:
        images = load_free_images(args.seed)
    print(images.format_listing(MAX_LISTED_FILES), file=sys.stderr)
    args.output.mkdir(parents=True, exist_ok=True)
    if not os.access(args.output, os.W_OK):
        raise BadOption(f"--output {args.output} is not writable.")

    from tvseg_train.pipeline import train_smoother  # Imports torch, which takes seconds.

    train_smoother(args.network, _build_recipe(args, len(images.training)), images, args.output)
    print(f"Wrote {args.network}.onnx, its manifest, two plots and the file list to {args.output}.")
    print(_format_usage_hint(args.network, args.output.resolve()))
    return 0


def _validate_arguments(args: Namespace) -> None:
    if args.recipe == "paper" and args.network != "cae":
        raise BadOption(f"--recipe paper requires --network cae, not {args.network}.")
    if args.network in METHOD_NETWORKS and (args.images or args.tv is not None):
        raise BadOption(
            f"--network {args.network} trains on synthetic images, and takes no --images or --tv."
        )
    if args.tv is not None and not 0 <= args.tv < inf:
        raise BadOption(f"--tv must be a finite number of at least 0, not {args.tv}.")
    if args.steps is not None and args.steps < 1:
        raise BadOption(f"--steps must be at least 1, not {args.steps}.")
    if not 0 <= args.seed < 2**63:
        raise BadOption(f"--seed must be from 0 to 2^63 - 1, not {args.seed}.")


def _build_recipe(args: Namespace, image_count: int) -> Recipe:
    is_paper = args.recipe == "paper"
    recipe = build_paper_recipe(image_count) if is_paper else DEFAULT_RECIPES[args.network]
    if args.tv is not None:
        recipe = recipe.with_tv_weight(args.tv)
    return replace(recipe.with_steps(args.steps or recipe.steps), seed=args.seed)


def _format_usage_hint(network: str, directory: Path) -> str:
    model_directory = get_settings().model_dir
    if network in METHOD_NETWORKS:
        return f"It replaces the shipped {network} model where TVSEG_MODEL_DIR={directory}"
    if model_directory and model_directory.resolve() == directory.parent:
        return f"Select it with: smoother={network} model={directory.name}"
    return f"It is used for smoother={network} where TVSEG_MODEL_DIR={directory}"
