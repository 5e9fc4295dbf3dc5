// Zoom and pan, shared by both panes. A `size` or `point` is in CSS pixels of a viewport.

import { clamp } from "../numbers.js";
import { Observable } from "../observable.js";

export const ZOOM_STEP = 1.5;

/** In CSS pixels per image pixel. */
const MAX_SCALE = 40;

export class Camera extends Observable {
  /** Relative to the scale at which the image fits the viewport. */
  zoom = 1;

  reset({ width, height }) {
    this.imageSize = { width, height };
    this.zoomToFit();
  }

  zoomToFit() {
    this.zoom = 1;
    this.centre = { x: this.imageSize.width / 2, y: this.imageSize.height / 2 };
    this.notify();
  }

  /** Returns { scale, left, top }: viewport point = (left, top) + scale * image point. */
  getTransform(size) {
    const scale = this.zoom * this.#getFitScale(size);
    const getOffset = (viewportLength, imageLength, centre) => {
      const margin = viewportLength - imageLength * scale;
      return margin >= 0 ? margin / 2 : clamp(viewportLength / 2 - centre * scale, margin, 0);
    };
    return {
      scale,
      left: getOffset(size.width, this.imageSize.width, this.centre.x),
      top: getOffset(size.height, this.imageSize.height, this.centre.y),
    };
  }

  convertToImagePoint(point, size) {
    const { scale, left, top } = this.getTransform(size);
    return { x: (point.x - left) / scale, y: (point.y - top) / scale };
  }

  /** Multiplies the zoom by `factor`, and moves the image point at `from` to `to`. */
  panAndZoom(size, from, to, factor) {
    const anchor = this.convertToImagePoint(from, size);
    this.zoom = clamp(this.zoom * factor, 1, Math.max(1, MAX_SCALE / this.#getFitScale(size)));
    const { scale } = this.getTransform(size);
    this.centre = {
      x: anchor.x + (size.width / 2 - to.x) / scale,
      y: anchor.y + (size.height / 2 - to.y) / scale,
    };
    this.notify();
  }

  #getFitScale(size) {
    return Math.min(size.width / this.imageSize.width, size.height / this.imageSize.height);
  }
}
