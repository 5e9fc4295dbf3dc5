"""Installing DINOv2-small (Oquab et al. 2023) as the network of `method=deep`."""

from hashlib import sha256
from pathlib import Path

import safetensors.numpy

from tvseg.core.onnx import save_graph
from tvseg.errors import BadFile, NotInstalled
from tvseg.installation.dinov2_graph import build_graph

REPOSITORY = "facebook/dinov2-small"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
WEIGHTS_FILE_NAME = "model.safetensors"
WEIGHTS_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
"""`deep_weights.json` was fitted to the features of exactly these weights."""

CREDIT = f"{REPOSITORY} (Meta AI, Apache-2.0): self-supervised on the LVD-142M photo collection"


def install_dinov2(source: Path | None, output_directory: Path) -> None:
    """Save the model `deep` in `output_directory`.

    `source` is the publisher's weights file or its directory. If it is None, it is downloaded.
    """
    path = source or _download_weights()
    if path.is_dir():
        path /= WEIGHTS_FILE_NAME
    content = path.read_bytes()
    if (digest := sha256(content).hexdigest()) != WEIGHTS_SHA256:
        raise BadFile(
            f"{path} has the SHA-256 {digest}; expected {WEIGHTS_SHA256}, that of "
            f"{WEIGHTS_FILE_NAME} in {REPOSITORY} at revision {REVISION}. "
            "Delete it and download it again."
        )
    graph = build_graph(safetensors.numpy.load(content))
    recipe = {"revision": REVISION, "source_sha256": digest, "quantised": "int8"}
    save_graph(output_directory, "deep", graph, recipe, [CREDIT])


def _download_weights() -> Path:
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(REPOSITORY, WEIGHTS_FILE_NAME, revision=REVISION))
    except Exception as error:  # The client raises the errors of several transport libraries.
        raise NotInstalled(
            f"Cannot download {WEIGHTS_FILE_NAME} of {REPOSITORY}: {error}\n"
            "Without network access, copy that file here and pass its directory as --source."
        ) from None
