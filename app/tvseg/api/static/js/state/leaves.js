// The leaves of a hierarchy, with the sums from which the region properties of any cut follow.

import { decodePng, readPixels } from "./pixels.js";

const SUM_NAMES = ["area", "x", "y", "red", "green", "blue"];

export class Leaves {
  /** `png` is a Blob in the server's format `rgb`, with labels from 0 to `count`. */
  static async fromPng(png, count, image) {
    const bitmap = await decodePng(png);
    const pixels = readPixels(bitmap);
    bitmap.close();
    return new Leaves(pixels, count, image);
  }

  /** Converts `labels` in place, from packed pixels to a row-major label map. */
  constructor(labels, count, image) {
    const createArray = (value) => new Float64Array(count + 1).fill(value);
    Object.assign(this, { labels, count, image });
    this.sums = Object.fromEntries(SUM_NAMES.map((name) => [name, createArray(0)]));
    this.bounds = {
      left: createArray(Infinity),
      top: createArray(Infinity),
      right: createArray(0),
      bottom: createArray(0),
    };
    for (let y = 0; y < image.height; y++) {
      for (let x = 0; x < image.width; ) x = this.#accumulateRun(x, y);
    }
  }

  /** Accumulates the run that starts at (`start`, `y`), strips its alpha and returns its end. */
  #accumulateRun(start, y) {
    const { labels, sums, bounds } = this;
    const { width, pixels } = this.image;
    const rowOffset = y * width;
    const packedLabel = labels[rowOffset + start];
    const label = packedLabel & 0xffffff;
    if (label > this.count) {
      throw new Error("This browser randomises canvas data. Allow canvas access for this site.");
    }
    let [end, red, green, blue] = [start, 0, 0, 0];
    for (; end < width && labels[rowOffset + end] === packedLabel; end++) {
      const pixel = pixels[rowOffset + end];
      red += pixel & 255;
      green += (pixel >> 8) & 255;
      blue += (pixel >> 16) & 255;
      labels[rowOffset + end] = label;
    }
    const length = end - start;
    sums.area[label] += length;
    sums.x[label] += (length * (start + end - 1)) / 2;
    sums.y[label] += length * y;
    sums.red[label] += red;
    sums.green[label] += green;
    sums.blue[label] += blue;
    bounds.left[label] = Math.min(bounds.left[label], start);
    bounds.right[label] = Math.max(bounds.right[label], end);
    bounds.top[label] = Math.min(bounds.top[label], y);
    bounds.bottom[label] = y + 1;
    return end;
  }
}
