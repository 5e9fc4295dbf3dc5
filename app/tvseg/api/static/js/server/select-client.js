// Requests the mask of an object from /select. The image is uploaded once, and then named by id.

import { decodePng, readPixels } from "../state/pixels.js";
import { postRequest } from "./http-client.js";

const idsByInput = new WeakMap();

/** `prompts` is { method, points, box }, in pixels of the image that `input` identifies. */
export async function fetchObjectMask(input, { method, points, box }) {
  const point = points.map(({ x, y, isForeground }) =>
    isForeground ? `${x},${y}` : `${x},${y},background`,
  );
  const query = { method, point, format: "rgb" };
  if (box) query.box = [box.left, box.top, box.right, box.bottom].join();
  const response = (await postById(input, query)) ?? (await postWithUpload(input, query));
  const bitmap = await decodePng(await response.blob());
  const pixels = readPixels(bitmap);
  bitmap.close();
  return new Uint8Array(pixels); // Keeps the red channel, which is the label.
}

/** Resolves to null if the server does not have the image, as after eviction or a restart. */
async function postById(input, query) {
  const imageId = idsByInput.get(input);
  if (!imageId) return null;
  try {
    return await postRequest({ route: "select", query: { ...query, image_id: imageId } });
  } catch (error) {
    if (error.status === 404) return null;
    throw error;
  }
}

async function postWithUpload(input, query) {
  const response = await postRequest(input.buildRequest("select", query));
  idsByInput.set(input, response.headers.get("X-Image-Id"));
  return response;
}
