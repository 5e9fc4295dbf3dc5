// The content of the card that describes the hovered region.

import { createElement } from "../dom.js";
import { formatNumber } from "../numbers.js";
import { unpackRgb } from "../state/pixels.js";

export function renderRegionProperties(regions, label) {
  const area = regions.getArea(label);
  const percent = (100 * area) / regions.leaves.labels.length;
  const { left, top, right, bottom } = regions.getBoundingBox(label);
  const { x, y } = regions.getCentroid(label);
  const colour = unpackRgb(regions.getMeanColour(label));
  const properties = {
    Area: `${formatNumber(area)} px (${percent < 0.01 ? "< 0.01" : formatNumber(percent, 2)}%)`,
    Box: `${right - left} × ${bottom - top} at ${left}, ${top}`,
    Centroid: `${x.toFixed(1)}, ${y.toFixed(1)}`,
    Colour: colour.join(", "),
  };
  const swatch = createElement("i");
  swatch.style.background = `rgb(${colour})`;
  const items = Object.entries(properties).flatMap(([name, value]) => [
    createElement("dt", {}, name),
    createElement("dd", {}, value),
  ]);
  return [
    createElement("strong", { className: "row" }, swatch, `Region ${label}`),
    createElement("dl", {}, ...items),
  ];
}
