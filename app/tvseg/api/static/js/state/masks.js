// Binary masks: one byte per pixel in row-major order, 1 if selected. No function mutates one.

import { encodePng, getAlpha, packRgba } from "./pixels.js";

const BLACK = packRgba(0, 0, 0);
const WHITE = packRgba(255, 255, 255);
const TRANSPARENT = 0;

export function computeArea(mask) {
  let area = 0;
  for (let index = 0; index < mask.length; index++) area += mask[index];
  return area;
}

export function uniteMasks(first, second) {
  const union = new Uint8Array(first.length);
  for (let index = 0; index < union.length; index++) union[index] = first[index] | second[index];
  return union;
}

/** Masked pixels of `image`, whose alpha is 0, remain unselected. */
export const invertMask = (mask, image) =>
  mask.map((value, index) => (getAlpha(image.pixels[index]) ? 1 - value : 0));

/** Returns `mask` with `value` in the region `label` of `regions`. */
export function fillRegion(mask, regions, label, value) {
  const { lookupTable, leaves } = regions;
  const { top, bottom } = regions.getBoundingBox(label);
  const filled = mask.slice();
  for (let index = top * leaves.image.width; index < bottom * leaves.image.width; index++) {
    if (lookupTable[leaves.labels[index]] === label) filled[index] = value;
  }
  return filled;
}

/** Returns { offset, values }: the span from the first selected pixel to the last. */
export function trimMask(mask) {
  const offset = mask.indexOf(1);
  return { offset, values: mask.slice(offset, mask.lastIndexOf(1) + 1) };
}

/** The inverse of `trimMask`. */
export function padMask({ offset, values }, image) {
  const mask = new Uint8Array(image.pixels.length);
  mask.set(values, offset);
  return mask;
}

/** Returns a PNG Blob, white on black. */
export const encodeMask = (mask, image) =>
  encodePixels(image, (_, index) => (mask[index] ? WHITE : BLACK));

/** Returns a PNG Blob of `image` that is transparent outside `mask`. */
export const encodeCutout = (mask, image) =>
  encodePixels(image, (pixel, index) => (mask[index] ? pixel : TRANSPARENT));

const encodePixels = ({ pixels, width, height }, mapPixel) =>
  encodePng(pixels.map(mapPixel), width, height);
