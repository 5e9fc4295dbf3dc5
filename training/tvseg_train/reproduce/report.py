"""An experiment's result, as JSON, Markdown and a plot."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from math import ceil
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from tvseg.evaluation.summary import pool_scores, summarise_scores
from tvseg_train.reproduce.statistics import Estimate
from tvseg_train.reproduce.study import Scores

PANELS_PER_ROW = 2
BAR_GROUP_WIDTH = 0.8

Cell = str | int | float | Estimate | None
Lines = Mapping[str, tuple[Sequence[float | str], Sequence[float]]]
"""The x and y values of each line, by name."""


@dataclass(frozen=True)
class Table:
    title: str
    rows: list[dict[str, Cell]]

    def to_markdown(self) -> str:
        columns = list(dict.fromkeys(column for row in self.rows for column in row))
        lines = [columns, ["---"] * len(columns)]
        lines += [[_format_cell(row.get(column)) for column in columns] for row in self.rows]
        return f"## {self.title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


@dataclass(frozen=True)
class Plot:
    x: str
    y: str
    """`x` and `y` are the axis labels."""

    panels: Mapping[str, Lines]
    """Numbers along x are resampled on a log scale, and names as groups of bars."""

    def draw(self, path: Path) -> None:
        columns = min(len(self.panels), PANELS_PER_ROW)
        rows = ceil(len(self.panels) / columns)
        figure = Figure((1.5 + 4 * columns, 3.3 * rows), layout="constrained")
        for panel_number, (title, lines) in enumerate(self.panels.items(), 1):
            axes = figure.add_subplot(rows, columns, panel_number)
            for index, (name, (x, y)) in enumerate(lines.items()):
                if isinstance(x[0], str):
                    width = BAR_GROUP_WIDTH / len(lines)
                    offset = (index + 0.5) * width - BAR_GROUP_WIDTH / 2
                    axes.bar([group + offset for group in range(len(x))], y, width, label=name)
                    axes.set_xticks(range(len(x)), [str(name) for name in x])
                elif len(x) == 1:
                    _draw_point(axes, name, float(x[0]), y[0], lines)
                else:
                    axes.semilogx(x, y, ".-", label=name)
            if axes.get_xscale() == "log":
                axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axes.xaxis.set_major_formatter("{x:g}")
                axes.minorticks_off()
            axes.set(title=title, xlabel=self.x, ylabel=self.y)
            if axes.get_legend_handles_labels()[1]:
                axes.legend()
        figure.savefig(path)


@dataclass(frozen=True)
class Report:
    title: str
    tables: list[Table]
    plot: Plot
    notes: list[str] = field(default_factory=list)

    def write(self, stem: Path) -> str:
        """Write STEM.json, STEM.md and STEM.png, and return the Markdown."""
        parts = [f"# {self.title}\n", *(f"{note}\n" for note in self.notes)]
        parts += [table.to_markdown() for table in self.tables]
        text = "\n".join([*parts, f"![{self.plot.y}]({stem.name}.png)\n"])
        data = json.loads(json.dumps(asdict(self)), parse_float=lambda x: round(float(x), 5))
        stem.parent.mkdir(parents=True, exist_ok=True)
        stem.with_suffix(".json").write_text(json.dumps({"format_version": 1} | data) + "\n")
        stem.with_suffix(".md").write_text(text, encoding="utf-8")
        self.plot.draw(stem.with_suffix(".png"))
        return text


PAPER_COLUMNS = (
    *("Covering ODS", "Covering OIS", "Covering Best"),
    *("Rand ODS", "Rand OIS", "VOI ODS", "VOI OIS", "Regions"),
)


def compute_paper_columns(scores: Scores) -> dict[str, Cell]:
    """Return the metrics of the CAE paper's tables. `Regions` is the mean over the grid."""
    summary = summarise_scores(scores)
    values = [summary["covering"][kind] for kind in ("ods", "ois", "best")]
    values += [summary[score][kind] for score in ("rand_index", "voi") for kind in ("ods", "ois")]
    values.append(float(pool_scores(scores)["regions"].mean()))
    return dict(zip(PAPER_COLUMNS, values, strict=True))


def get_covering_curves(runs: Mapping[str, Scores]) -> Lines:
    curves = {name: pool_scores(scores) for name, scores in runs.items()}
    return {name: (c["regions"].tolist(), c["covering"].tolist()) for name, c in curves.items()}


def _format_cell(cell: Cell) -> str:
    if isinstance(cell, float):
        return f"{cell:.4f}" if abs(cell) < 5 else f"{cell:.1f}"
    return "" if cell is None else str(cell)


def _draw_point(axes: Axes, name: str, x: float, y: float, points: Lines) -> None:
    """Draw a labelled point. The two leftmost points are close, so their labels go on the left."""
    is_leftmost = sum(float(other[0]) < x for other, _ in points.values()) < 2
    offset, side = ((-6, 0), "right") if is_leftmost else ((6, 0), "left")
    axes.semilogx([x], [y], "o")
    axes.annotate(name, (x, y), offset, textcoords="offset points", ha=side, va="center")
    axes.margins(0.3, 0.12)
