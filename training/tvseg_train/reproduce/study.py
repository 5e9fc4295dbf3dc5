"""What all experiments share: the data set, networks trained on it, and a cache of scores."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from hashlib import sha256
from pathlib import Path
from unittest.mock import patch

import numpy as np
from tqdm import tqdm

from tvseg.core.files import write_atomically
from tvseg.core.onnx import save_graph
from tvseg.core.source_hash import hash_sources
from tvseg.core.suffixes import IMAGE_SUFFIXES
from tvseg.evaluation.dataset import Example, find_examples, find_files, find_split_directories
from tvseg.evaluation.summary import ImageScores
from tvseg.imaging.uploads import Uploads
from tvseg.jobs.accuracy_sweep import Degradation, Experiment, score_image
from tvseg.jobs.ground_truths import EvaluateParams
from tvseg.jobs.model_inventory import get_job_models
from tvseg.jobs.options import Options, parse_segment_job
from tvseg.settings import get_settings
from tvseg_train.recipes import DEFAULT_RECIPES
from tvseg_train.user_images import read_images

Grid = Sequence[Options]
Scores = list[ImageScores]
"""One entry per image, each with one value per setting of a grid."""

REGION_SCORES = EvaluateParams(boundaries=False)
TRAINING_PACKAGE_DIRECTORY = Path(__file__).parents[1]


@dataclass(frozen=True)
class Study:
    data_directory: Path
    split: str
    cache_directory: Path
    max_image_count: int | None = None
    training_steps: int | None = None
    thread_count: int = 1
    second_data_directory: Path | None = None

    def list_examples(self, split: str | None = None) -> list[Example]:
        """Return the images of `split` that have ground truth, by default of the scored split."""
        return find_examples(self.data_directory, split or self.split)[: self.max_image_count]

    def list_images(self, *splits: str) -> list[Path]:
        """Return all images of `splits`, with or without ground truth."""
        directories = (find_split_directories(self.data_directory, split)[0] for split in splits)
        return [path for each in directories for path in find_files(each, IMAGE_SUFFIXES)]

    def train_cae(self, paths: Sequence[Path]) -> Path:
        """Return the model directory of a `cae` trained on all of `paths`, which is cached."""
        recipe = DEFAULT_RECIPES["cae"]
        recipe = recipe.with_steps(self.training_steps or recipe.steps)
        image_hashes = [sha256(path.read_bytes()).hexdigest() for path in paths]
        directory = self.cache_directory / f"cae-{_compute_cache_key(recipe, image_hashes)}"
        if not (directory / "cae.manifest.json").exists():
            from tvseg_train.cae import Cae  # Importing torch takes seconds.
            from tvseg_train.export import export_network
            from tvseg_train.loop import train_network

            images, _ = read_images(paths, np.random.default_rng(recipe.seed))
            network, _ = train_network(Cae, recipe, list(images.values()))
            credits = [f"{len(images)} images of {self.data_directory.name}"]
            save_graph(directory, "cae", export_network(network), asdict(recipe), credits)
        return directory

    def score_examples(
        self,
        title: str,
        examples: Sequence[Example],
        grid: Grid | Callable[[Example], Grid],
        degradation: Degradation | None = None,
    ) -> Scores:
        """Return the region scores of each of `examples` at each setting of `grid`."""

        def score_example(example: Example) -> ImageScores:
            settings = grid(example) if callable(grid) else grid
            return self._score_cached(example, Experiment(settings, REGION_SCORES, degradation))

        with ThreadPoolExecutor(self.thread_count) as pool:
            return list(tqdm(pool.map(score_example, examples), title, len(examples), unit="image"))

    def _score_cached(self, example: Example, experiment: Experiment) -> ImageScores:
        uploads = Uploads(example.image.read_bytes(), name=example.name)
        truths = [path.read_bytes() for path in example.truths]
        models = [get_job_models(parse_segment_job(options)) for options in experiment.settings]
        key = _compute_cache_key(uploads, truths, experiment, models)
        path = self.cache_directory / f"{key}.json"
        if not path.exists():
            image_scores = score_image(uploads, truths, experiment)
            text = json.dumps(vars(image_scores), default=np.ndarray.tolist)
            write_atomically(path, [text.encode()])
        stored = json.loads(path.read_text())
        scores = {name: np.array(values) for name, values in stored["scores"].items()}
        return ImageScores(**stored | {"scores": scores})


@contextmanager
def use_model_directory(directory: Path | None) -> Iterator[None]:
    """Set TVSEG_MODEL_DIR to `directory` within the block. None leaves it unchanged."""
    with patch.dict(os.environ, {"TVSEG_MODEL_DIR": str(directory)} if directory else {}):
        get_settings.cache_clear()
        try:
            yield
        finally:
            get_settings.cache_clear()


def _compute_cache_key(*inputs: object) -> str:
    """Hash the `repr` of `inputs` with the sources of both packages."""
    source_hashes = hash_sources(), hash_sources(TRAINING_PACKAGE_DIRECTORY)
    return sha256(repr((source_hashes, inputs)).encode()).hexdigest()[:24]
