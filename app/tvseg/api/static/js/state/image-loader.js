// Loads the image that the user requested last.

import { clamp } from "../numbers.js";
import { Observable } from "../observable.js";
import { errorStore } from "./error-store.js";
import { ImageInput } from "./image-input.js";
import { filterByName } from "./options.js";
import { SourceImage } from "./source-image.js";

export class ImageLoader extends Observable {
  /**
   * The requested ImageInput. It changes synchronously with each edit, so further edits and
   * exports build on it while `image` is still loading.
   */
  input = null;

  /** The SourceImage that loaded last. */
  image = null;

  loading = false;
  #controller = new AbortController();

  /** `optionSchemas` maps the name of each read option to its JSON Schema. */
  constructor(optionSchemas) {
    super();
    this.optionSchemas = optionSchemas;
  }

  openFile(file) {
    this.#load(new ImageInput({ image: file }));
  }

  /** Opens the File that the async function `fetchFile` returns. */
  async openRemoteFile(fetchFile) {
    const signal = this.#beginLoading();
    try {
      const file = await fetchFile();
      if (!signal.aborted) this.openFile(file);
    } catch (error) {
      if (signal.aborted) return;
      this.input = this.image?.input ?? null;
      errorStore.report(this, error, { retry: () => this.openRemoteFile(fetchFile) });
      this.#endLoading();
    }
  }

  /** The requested page, from 1. */
  get page() {
    return this.input?.options.page ?? 1;
  }

  stepPage(step) {
    const page = clamp(this.page + step, 1, this.image?.pageCount ?? 1);
    if (page !== this.page) this.setOption("page", page);
  }

  setOption(name, value) {
    if (this.input) this.#load(this.input.withOption(name, value));
  }

  /** Sets the auxiliary upload `name`, or removes it if `file` is undefined. */
  setFile(name, file) {
    if (this.input) this.#load(this.input.withFile(name, file));
  }

  async #load(input) {
    this.input = input;
    const signal = this.#beginLoading();
    try {
      this.image = await SourceImage.fetch(input, signal);
    } catch (error) {
      if (signal.aborted) return;
      this.#handleFailure(input, error);
    }
    this.#endLoading();
  }

  /** A rejected image file is discarded. A rejected edit stays in `input`, to be corrected. */
  #handleFailure(input, error) {
    const loadedInput = this.image?.input;
    const isNewImage = input.files.image !== loadedInput?.files.image;
    if (isNewImage) this.input = loadedInput ?? null;
    const fileNames = Object.entries(input.files)
      .filter(([name, file]) => name === "image" || file !== loadedInput?.files[name])
      .map(([, file]) => file.name);
    errorStore.report(this, error, {
      context: `Cannot open ${fileNames.join(" with ")}.`,
      retry: () => this.#load(input),
      correction: isNewImage ? this.#findCorrection(input, error) : null,
    });
  }

  /** Offers the read options that the error names, such as `axes` for an ambiguous array. */
  #findCorrection(input, { message }) {
    const isNamed = (name) => name in input.options || new RegExp(`\\b${name}[=\`]`).test(message);
    return {
      properties: filterByName(this.optionSchemas, isNamed),
      apply: (name, value) => this.#load(input.withOption(name, value)),
    };
  }

  #beginLoading() {
    this.#controller.abort();
    this.#controller = new AbortController();
    this.loading = true;
    errorStore.clear(this);
    this.notify();
    return this.#controller.signal;
  }

  #endLoading() {
    this.loading = false;
    this.notify();
  }
}
