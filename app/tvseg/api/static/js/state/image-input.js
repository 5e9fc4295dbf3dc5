// The uploads and read options that identify an image to the server. Immutable.

import { setOption } from "./options.js";

export class ImageInput {
  /** `files` maps upload names to Files, and `options` holds read options such as `page`. */
  constructor(files, options = {}) {
    Object.assign(this, { files, options });
  }

  withFile(name, file) {
    const files = { ...this.files };
    setOption(files, name, file);
    return new ImageInput(files, this.options);
  }

  withOption(name, value) {
    const options = { ...this.options };
    setOption(options, name, value);
    return new ImageInput(this.files, options);
  }

  buildRequest(route, query, { includeMarkers = false } = {}) {
    const files = { ...this.files };
    if (!includeMarkers) delete files.markers;
    return { route, query: { ...query, ...this.options }, files };
  }

  /** Returns "STEM-suffix", which never equals the name of the image file. */
  getOutputName(suffix) {
    return `${this.files.image.name.replace(/(?<=.)\.[^.]*$/, "")}-${suffix}`;
  }
}
