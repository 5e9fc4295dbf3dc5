"""What a project's labelling configuration says about images, brushes and options."""

from dataclasses import dataclass
from importlib.metadata import version
from urllib.parse import urlencode
from xml.etree.ElementTree import Element, ParseError, fromstring

from tvseg.errors import BadOption

OPTION_PREFIX = "tvseg_"
"""An attribute with this prefix is an option. Unlike `extra_params`, each request carries it."""

VERSION = version("tvseg")


@dataclass(frozen=True)
class BrushTag:
    name: str
    image_name: str
    data_key: str
    """The key of the task's data that holds the image's URL, or a list of URLs."""

    labels: list[str]
    options: dict[str, str]


@dataclass(frozen=True)
class LabellingConfig:
    brushes: list[BrushTag]
    options: dict[str, dict[str, str]]
    """By the name of the tag."""

    @classmethod
    def from_xml(cls, xml: str) -> LabellingConfig:
        try:
            tags = [tag for tag in fromstring(xml).iter() if tag.get("name")]
        except ParseError as error:
            raise BadOption(f"The labelling configuration is not valid XML: {error}.") from None
        options = {tag.attrib["name"]: _read_options(tag) for tag in tags}
        images = {tag.get("name"): tag for tag in tags if tag.tag == "Image"}
        brushes = [
            _read_brush(tag, images[tag.get("toName")])
            for tag in tags
            if tag.tag == "BrushLabels" and tag.get("toName") in images
        ]
        if not brushes:
            raise BadOption(
                "The labelling configuration needs a BrushLabels tag whose toName is an Image tag."
            )
        return cls(brushes, options)

    @property
    def model_version(self) -> str:
        """Includes the options: Label Studio predicts a task again only for another version."""
        options = [option for brush in self.brushes for option in sorted(brush.options.items())]
        return f"tvseg {VERSION} {urlencode(options)}".strip()

    def find_brush(self, image_name: str, label: str) -> BrushTag:
        """Return the brush of the image that has `label`, or else its first brush."""
        brushes = [brush for brush in self.brushes if image_name in ("", brush.image_name)]
        if not brushes:
            raise BadOption(f"No BrushLabels tag has toName={image_name!r}.")
        return next((brush for brush in brushes if label in brush.labels), brushes[0])


def _read_brush(tag: Element, image: Element) -> BrushTag:
    variable = image.get("valueList") or image.get("value", "")
    # Results store the alias of a label that has one.
    labels = [label.get("alias") or label.get("value", "") for label in tag.iter("Label")]
    return BrushTag(
        tag.attrib["name"],
        image.attrib["name"],
        variable.removeprefix("$"),
        labels,
        _read_options(tag),
    )


def _read_options(tag: Element) -> dict[str, str]:
    return {
        name.removeprefix(OPTION_PREFIX): value
        for name, value in tag.items()
        if name.startswith(OPTION_PREFIX)
    }
