// Paints a viewport's layers at canvas resolution. The cost is independent of the image size, and
// boundaries keep their width at any zoom. `labels` holds one region label per canvas pixel.

import { createElement } from "../dom.js";
import { packRgba, viewAsPackedPixels } from "../state/pixels.js";

const BOUNDARY_COLOUR = packRgba(255, 230, 0);
const BOUNDARY_SHADOW_COLOUR = packRgba(0, 0, 0, 70);
const HIGHLIGHT_BORDER_COLOUR = packRgba(255, 255, 255);

/** Indexed by hovered, plus 2 if selected or else 4 if kept. */
const HIGHLIGHT_COLOURS = [
  0,
  packRgba(255, 255, 255, 44),
  packRgba(0, 110, 255, 150),
  packRgba(50, 145, 255, 165),
  packRgba(190, 60, 220, 130),
  packRgba(210, 100, 235, 145),
];

/** From this scale, the image is upsampled without interpolation. */
const MIN_PIXELATED_SCALE = 4;
const POINT_RADIUS = 5;
const RGB_BITS = 0xffffff;

export function clearCanvas(canvas) {
  canvas.getContext("2d").clearRect(0, 0, canvas.width, canvas.height);
}

/** Clears `canvas` and paints the background of the image's transparent and masked pixels. */
export function paintCheckerboard(canvas, { width, height }, { scale, left, top }) {
  const context = canvas.getContext("2d");
  clearCanvas(canvas);
  context.fillStyle = context.createPattern(createCheckerboardTile(), "repeat");
  context.fillRect(left + 1, top + 1, width * scale - 2, height * scale - 2);
}

export function paintBitmap(canvas, bitmap, { scale, left, top }) {
  const context = canvas.getContext("2d");
  context.imageSmoothingEnabled = scale < MIN_PIXELATED_SCALE;
  context.imageSmoothingQuality = "medium";
  context.drawImage(bitmap, left, top, bitmap.width * scale, bitmap.height * scale);
}

/** Returns the row-major index of the image pixel at each canvas pixel, or -1 outside the image. */
export function computeSourceIndices({ width, height }, image, { scale, left, top }) {
  const mapAxis = (canvasLength, offset, imageLength) =>
    Int32Array.from({ length: canvasLength }, (_, index) => {
      const coordinate = Math.floor((index + 0.5 - offset) / scale);
      return coordinate >= 0 && coordinate < imageLength ? coordinate : -1;
    });
  const columns = mapAxis(width, left, image.width);
  const sourceIndices = new Int32Array(width * height).fill(-1);
  mapAxis(height, top, image.height).forEach((row, y) => {
    for (let x = 0; x < width && row >= 0; x++) {
      if (columns[x] >= 0) sourceIndices[y * width + x] = row * image.width + columns[x];
    }
  });
  return sourceIndices;
}

export function sampleLabels(sourceIndices, { lookupTable, leaves }) {
  const leafLabels = leaves.labels;
  const labels = new Int32Array(sourceIndices.length);
  for (let index = 0; index < labels.length; index++) {
    if (sourceIndices[index] >= 0) labels[index] = lookupTable[leafLabels[sourceIndices[index]]];
  }
  return labels;
}

/**
 * Fills each region with `getColour(label)`. The fill is opaque unless `alphaSource`,
 * { pixels, sourceIndices }, supplies the alpha of the image.
 */
export function paintFills(canvas, labels, regionCount, getColour, alphaSource) {
  const colours = Int32Array.from({ length: regionCount + 1 }, (_, label) =>
    label ? getColour(label) : 0,
  );
  writePixels(canvas, (output) => {
    for (let index = 0; index < output.length; index++) output[index] = colours[labels[index]];
    if (!alphaSource) return;
    const { pixels, sourceIndices } = alphaSource;
    for (let index = 0; index < output.length; index++) {
      if (labels[index]) output[index] &= pixels[sourceIndices[index]] | RGB_BITS;
    }
  });
}

/**
 * Pairs a bright line with a shadow, so that a boundary is visible on any background. Boundaries
 * with label 0 are painted only if `hasBackground`: otherwise that label is masked.
 */
export function paintBoundaries(canvas, labels, lineWidth, hasBackground) {
  writePixels(canvas, (output) => {
    forEachBoundaryPair(labels, canvas.width, lineWidth, (index, neighbour) => {
      if (!hasBackground && !(labels[index] && labels[neighbour])) return;
      output[index] = BOUNDARY_COLOUR;
      output[neighbour] ||= BOUNDARY_SHADOW_COLOUR;
    });
  });
}

export function paintHighlights(canvas, options) {
  const { sourceIndices, labels, hoveredLabel, selection, lineWidth } = options;
  const { mask, area, keptMask, objects } = selection;
  if (!hoveredLabel && !area && !objects.length) return clearCanvas(canvas);
  const states = new Int32Array(sourceIndices.length);
  writePixels(canvas, (output) => {
    for (let index = 0; index < output.length; index++) {
      if (sourceIndices[index] < 0) continue;
      const hovered = hoveredLabel && labels[index] === hoveredLabel ? 1 : 0;
      const sourceIndex = sourceIndices[index];
      states[index] = (2 * mask[sourceIndex] || 4 * keptMask[sourceIndex]) + hovered;
      output[index] = HIGHLIGHT_COLOURS[states[index]];
    }
    forEachBoundaryPair(states, canvas.width, lineWidth, (index, neighbour) => {
      output[index] = output[neighbour] = HIGHLIGHT_BORDER_COLOUR;
    });
  });
}

/** Calls `visit(index, neighbour)` where `values` differs `distance` pixels right or down. */
function forEachBoundaryPair(values, width, distance, visit) {
  const downOffset = distance * width;
  for (let rowOffset = 0; rowOffset < values.length - downOffset; rowOffset += width) {
    for (let index = rowOffset; index < rowOffset + width - distance; index++) {
      if (values[index] !== values[index + distance]) visit(index, index + distance);
      if (values[index] !== values[index + downOffset]) visit(index, index + downOffset);
    }
  }
}

/** Replaces the content of `canvas` with the packed pixels that `fill` writes to its argument. */
function writePixels(canvas, fill) {
  const imageData = new ImageData(canvas.width, canvas.height);
  fill(viewAsPackedPixels(imageData));
  canvas.getContext("2d").putImageData(imageData, 0, 0);
}

function createCheckerboardTile() {
  const tile = createElement("canvas", { width: 16, height: 16 });
  const context = tile.getContext("2d");
  context.fillStyle = "#aaa";
  context.fillRect(0, 0, 16, 16);
  context.fillStyle = "#ccc";
  context.fillRect(0, 0, 8, 8);
  context.fillRect(8, 8, 8, 8);
  return tile;
}

/** Draws `box` and `points`, which are in image pixels, over the content of `canvas`. */
export function paintPrompts(canvas, { box, points }, { scale, left, top }, lineWidth) {
  const context = canvas.getContext("2d");
  const strokePath = () => {
    for (const [strokeStyle, width] of [["#000", 3.5], ["#fff", 1.5]]) {
      Object.assign(context, { strokeStyle, lineWidth: width * lineWidth }).stroke();
    }
  };
  if (box) {
    const [width, height] = [box.right - box.left, box.bottom - box.top];
    context.beginPath();
    context.rect(left + box.left * scale, top + box.top * scale, width * scale, height * scale);
    strokePath();
  }
  const radius = POINT_RADIUS * lineWidth;
  for (const { x, y, isForeground } of points) {
    const [centreX, centreY] = [left + (x + 0.5) * scale, top + (y + 0.5) * scale];
    context.beginPath();
    // The shape distinguishes the two kinds as well as the colour.
    if (isForeground) context.arc(centreX, centreY, radius, 0, 2 * Math.PI);
    else context.rect(centreX - radius, centreY - radius, 2 * radius, 2 * radius);
    context.fillStyle = isForeground ? "#1fbf5c" : "#e5372b";
    context.fill();
    strokePath();
  }
}
