// PNG decoding and encoding. A packed pixel is the int32 R + 2^8 G + 2^16 B + 2^24 alpha.

import { createElement } from "../dom.js";

/** Mobile browsers reject a canvas of a large image's size, so it is read in row blocks. */
const MAX_BLOCK_PIXELS = 1 << 22;

const TOO_LARGE_MESSAGE =
  "The image is too large for this browser. Downsample it, or use the command line.";

export const packRgba = (red, green, blue, alpha = 255) =>
  red | (green << 8) | (blue << 16) | (alpha << 24);

export const unpackRgb = (pixel) => [pixel & 255, (pixel >> 8) & 255, (pixel >> 16) & 255];

export const getAlpha = (pixel) => pixel >>> 24;

export const viewAsPackedPixels = (imageData) => new Int32Array(imageData.data.buffer);

/** Returns an ImageBitmap of the Blob `png`. */
export async function decodePng(png) {
  try {
    return await createImageBitmap(png, { colorSpaceConversion: "none" });
  } catch (cause) {
    throw new Error(TOO_LARGE_MESSAGE, { cause });
  }
}

/** Returns the packed pixels of `bitmap` in row-major order. */
export function readPixels(bitmap) {
  const { width, height } = bitmap;
  const blockHeight = Math.min(height, Math.ceil(MAX_BLOCK_PIXELS / width));
  const canvas = createElement("canvas", { width, height: blockHeight });
  const context = canvas.getContext("2d", { willReadFrequently: true });
  context.globalCompositeOperation = "copy";
  const pixels = new Int32Array(width * height);
  for (let top = 0; top < height; top += blockHeight) {
    context.drawImage(bitmap, 0, -top);
    const block = context.getImageData(0, 0, width, Math.min(blockHeight, height - top));
    pixels.set(viewAsPackedPixels(block), top * width);
  }
  return pixels;
}

/** Returns a PNG Blob of the packed `pixels`. */
export async function encodePng(pixels, width, height) {
  const canvas = createElement("canvas", { width, height });
  const imageData = new ImageData(new Uint8ClampedArray(pixels.buffer), width, height);
  canvas.getContext("2d").putImageData(imageData, 0, 0);
  const blob = await new Promise((resolve) => canvas.toBlob(resolve));
  if (!blob) throw new Error(TOO_LARGE_MESSAGE);
  return blob;
}
