// A segmentation: leaves, and a lookup table from leaf label to region label. Label 0 is masked.

import { packRgba } from "./pixels.js";

const GOLDEN_RATIO_CONJUGATE = (Math.sqrt(5) - 1) / 2;

export class Regions {
  /** Makes each leaf a region. */
  static fromLeaves(leaves) {
    const lookupTable = Int32Array.from({ length: leaves.count + 1 }, (_, leaf) => leaf);
    return new Regions(leaves, lookupTable, leaves.count);
  }

  constructor(leaves, lookupTable, count) {
    Object.assign(this, { leaves, lookupTable, count });
    this.sums = this.#aggregateSums(leaves.sums);
  }

  /** Returns the label at an image point, or 0 outside the image. */
  getLabelAt({ x, y }) {
    const { width, height } = this.leaves.image;
    if (!(x >= 0 && y >= 0 && x < width && y < height)) return 0;
    return this.lookupTable[this.leaves.labels[Math.floor(y) * width + Math.floor(x)]];
  }

  getArea(label) {
    return this.sums.area[label];
  }

  getCentroid(label) {
    const area = this.getArea(label);
    return { x: this.sums.x[label] / area, y: this.sums.y[label] / area };
  }

  /** `right` and `bottom` are exclusive. */
  getBoundingBox(label) {
    const { left, top, right, bottom } = this.leaves.bounds;
    const box = { left: Infinity, top: Infinity, right: 0, bottom: 0 };
    this.lookupTable.forEach((regionLabel, leaf) => {
      if (regionLabel !== label) return;
      box.left = Math.min(box.left, left[leaf]);
      box.top = Math.min(box.top, top[leaf]);
      box.right = Math.max(box.right, right[leaf]);
      box.bottom = Math.max(box.bottom, bottom[leaf]);
    });
    return box;
  }

  getMeanColour(label) {
    const getMean = (sums) => Math.round(sums[label] / this.getArea(label));
    return packRgba(getMean(this.sums.red), getMean(this.sums.green), getMean(this.sums.blue));
  }

  #aggregateSums(leafSums) {
    const regionSums = {};
    for (const [name, values] of Object.entries(leafSums)) {
      const sums = (regionSums[name] = new Float64Array(this.count + 1));
      for (let leaf = 0; leaf < values.length; leaf++) sums[this.lookupTable[leaf]] += values[leaf];
    }
    return regionSums;
  }
}

/** Returns the packed colour of `label` in the server's format `color`. */
export function getLabelColour(label) {
  const hue = 6 * ((label * GOLDEN_RATIO_CONJUGATE) % 1);
  const saturation = 0.45 + 0.2 * (label % 3);
  const value = 1 - 0.12 * (label % 4);
  const getChannel = (hueOffset) => {
    const sector = (hueOffset + hue) % 6;
    const attenuation = Math.max(0, Math.min(sector, 4 - sector, 1));
    return Math.round(255 * value * (1 - saturation * attenuation));
  };
  return packRgba(getChannel(5), getChannel(3), getChannel(1));
}
