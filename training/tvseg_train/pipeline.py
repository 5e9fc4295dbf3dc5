"""One training run: train > export > validate > save."""

from dataclasses import asdict
from pathlib import Path

from tvseg.core.onnx import save_graph
from tvseg.errors import TvsegError
from tvseg_train.cae import Cae
from tvseg_train.cae_plus import CaePlus
from tvseg_train.cells.instance_network import InstanceNetwork
from tvseg_train.cells.membrane_network import MembraneNetwork
from tvseg_train.cells.size_network import SizeNetwork
from tvseg_train.checkpoints import get_checkpoint_path
from tvseg_train.export import export_network
from tvseg_train.images import ImageSet
from tvseg_train.loop import train_network
from tvseg_train.network import Network
from tvseg_train.plots import plot_losses, save_preview
from tvseg_train.recipes import Recipe
from tvseg_train.structure.network import CaeStructure
from tvseg_train.validation import validate_graph

NETWORKS: dict[str, type[Network]] = {
    "cae": Cae,
    "cae_plus": CaePlus,
    "cae_structure": CaeStructure,
    "cell_size": SizeNetwork,
    "instances": InstanceNetwork,
    "membranes": MembraneNetwork,
}

REJECTED_DIRECTORY_NAME = ".rejected"
"""Hidden, so that the service does not offer it as `model=NAME`."""


def train_smoother(name: str, recipe: Recipe, images: ImageSet, output_directory: Path) -> None:
    """Train the network `name`, and save it in `output_directory` if it passes validation."""
    images = NETWORKS[name].prepare_images(images, recipe)
    checkpoint_path = get_checkpoint_path(output_directory, name, recipe, images.training)
    network, history = train_network(NETWORKS[name], recipe, images.training, checkpoint_path)
    graph = export_network(network)
    report = validate_graph(graph, network, recipe, images.validation, output_directory)
    print(report.format_table())

    failure = report.find_failure()
    directory = output_directory / REJECTED_DIRECTORY_NAME if failure else output_directory
    description = asdict(recipe) | {"validation": asdict(report.scores["new"])}
    save_graph(directory, name, graph, description, images.credits)
    checkpoint_path.unlink(missing_ok=True)
    plot_losses(history, directory / f"{name}-loss.png")
    save_preview(network, images.validation[0], directory / f"{name}-before-after.png")
    (directory / f"{name}-inputs.txt").write_text(
        images.format_listing() + "\n", encoding="utf-8", errors="backslashreplace"
    )
    if failure:
        raise TvsegError(
            f"The new model failed validation: {failure}. No model in {output_directory} was "
            f"changed, and the new one is in {directory}. Train for more than {recipe.steps} "
            "--steps, or with another --seed."
        )
