// A viewport's stack of canvases. Each is repainted only when its dependencies change.

import { $ } from "../dom.js";
import { Memo } from "../observable.js";
import { getLabelColour } from "../state/regions.js";
import * as paint from "./paint.js";

const MAX_PIXEL_RATIO = 2;

export class Layers {
  #memo = new Memo();

  constructor(viewport) {
    this.viewport = viewport;
  }

  /** `state` is a PaneState, `selection` a snapshot, and `size` the viewport's, in CSS pixels. */
  draw({ state, view, showWipe, camera, size, hoveredLabel, selection, draggedBox }) {
    const { image, regions } = state;
    const pixelRatio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    const canvasSize = {
      width: Math.ceil(size.width * pixelRatio),
      height: Math.ceil(size.height * pixelRatio),
    };
    const { scale, left, top } = camera.getTransform(size);
    const transform = { scale: scale * pixelRatio, left: left * pixelRatio, top: top * pixelRatio };
    const lineWidth = Math.max(1, Math.round(pixelRatio));

    const geometry = [image, ...Object.values(canvasSize), ...Object.values(transform)];
    const sourceIndices = this.#memo.get("sourceIndices", geometry, () =>
      paint.computeSourceIndices(canvasSize, image, transform),
    );
    const labels = this.#memo.get(
      "labels",
      [sourceIndices, regions],
      () => regions && paint.sampleLabels(sourceIndices, regions),
    );
    const drawLayer = (name, dependencies, paintLayer) =>
      this.#memo.get(name, [sourceIndices, ...dependencies], () =>
        paintLayer(this.#getCanvas(name, canvasSize)),
      );

    // The mean view replaces the image, which must not show through its translucent pixels.
    const isImageHidden = view === "mean" && regions !== null;
    const bitmap = (view === "smoothed" && state.smoothed.bitmap) || image.bitmap;
    drawLayer("image-layer", [bitmap, isImageHidden], (canvas) => {
      paint.paintCheckerboard(canvas, image, transform);
      if (!isImageHidden) paint.paintBitmap(canvas, bitmap, transform);
    });
    const hasBackground = state.settings.findsInstances;
    drawLayer("region-layer", [labels, view], (canvas) =>
      paintRegionLayer(canvas, { view, regions, labels, sourceIndices, lineWidth, hasBackground }),
    );
    drawLayer("wipe-layer", [showWipe], (canvas) => {
      if (!showWipe) return paint.clearCanvas(canvas);
      paint.paintCheckerboard(canvas, image, transform);
      paint.paintBitmap(canvas, image.bitmap, transform);
    });
    drawLayer("highlight-layer", [hoveredLabel, hoveredLabel && labels, selection], (canvas) =>
      paint.paintHighlights(canvas, { sourceIndices, labels, hoveredLabel, selection, lineWidth }),
    );
    const { box, points = [] } = selection.prompts ?? {};
    drawLayer("prompt-layer", [selection.prompts, draggedBox], (canvas) => {
      paint.clearCanvas(canvas);
      paint.paintPrompts(canvas, { box: draggedBox ?? box, points }, transform, lineWidth);
    });
  }

  /** Assigning a size reallocates a canvas even if the size is unchanged. */
  #getCanvas(name, size) {
    const canvas = $(`.${name}`, this.viewport);
    const hasSize = canvas.width === size.width && canvas.height === size.height;
    return hasSize ? canvas : Object.assign(canvas, size);
  }
}

function paintRegionLayer(canvas, options) {
  const { view, regions, labels, sourceIndices, lineWidth, hasBackground } = options;
  if (regions && view === "boundaries") {
    paint.paintBoundaries(canvas, labels, lineWidth, hasBackground);
  } else if (regions && view === "colours") {
    paint.paintFills(canvas, labels, regions.count, getLabelColour);
  } else if (regions && view === "mean") {
    const alphaSource = { pixels: regions.leaves.image.pixels, sourceIndices };
    const getColour = (label) => regions.getMeanColour(label);
    paint.paintFills(canvas, labels, regions.count, getColour, alphaSource);
  } else {
    paint.clearCanvas(canvas);
  }
}
