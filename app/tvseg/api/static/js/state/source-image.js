// An image as the server decodes it. The browser never decodes the original file, so TIFF and HEIC
// are displayed too, and orientation and colours always agree with the label map.

import { postRequest } from "../server/http-client.js";
import { decodePng, readPixels } from "./pixels.js";

export class SourceImage {
  /** Fetches the 8-bit preview of `input`, an ImageInput. */
  static async fetch(input, signal) {
    const request = input.buildRequest("smooth", { smoother: "none", format: "preview" });
    const response = await postRequest(request, signal);
    const bitmap = await decodePng(await response.blob());
    signal.throwIfAborted();
    return new SourceImage(input, bitmap, response.headers);
  }

  constructor(input, bitmap, headers) {
    this.input = input;
    this.bitmap = bitmap;
    this.width = bitmap.width;
    this.height = bitmap.height;
    this.pixels = readPixels(bitmap);
    this.format = headers.get("X-Image-Format");
    this.dataType = headers.get("X-Image-Type");
    this.pageCount = +headers.get("X-Image-Pages");
    // The header is "13", or "4,3,2 of 13" if bands are selected.
    this.bandCount = +headers.get("X-Image-Bands").split(" ").at(-1);
  }
}
