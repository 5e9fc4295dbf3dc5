// One pane's method, smoother and options, and the requests that they define.
// A request contains only the options that the user set.

import { setOption } from "./options.js";

export class Settings {
  methodOptions = {};
  smootherOptions = {};
  processingOptions = {};

  /** The user's choice. While it is null, the method's default smoother applies. */
  #selectedSmoother = null;

  /** `registry` is the body of /methods. */
  constructor(registry) {
    this.registry = registry;
    this.method = registry.routes["/segment"].defaults.method;
  }

  get smoother() {
    return this.#selectedSmoother ?? this.methodEntry.smoother;
  }

  get methodEntry() {
    return this.registry.methods[this.method];
  }

  get smootherEntry() {
    return this.registry.smoothers[this.smoother];
  }

  /** The method for /select, which takes only these two. */
  get selectMethodName() {
    return this.method === "deep" ? "deep" : "merge";
  }

  /** Whether label 0 is a background, and the region count cannot be chosen. */
  get findsInstances() {
    return this.methodEntry.output === "instances";
  }

  /** Whether the result is a cut of a hierarchy, as opposed to the method's own partition. */
  get cutsHierarchy() {
    return "regions" in this.methodOptions || "level" in this.methodEntry.defaults;
  }

  /** Returns the defaults that the server applies to `input`, an ImageInput or null. */
  getMethodDefaults(input) {
    const { defaults, defaults_with_markers: markerDefaults } = this.methodEntry;
    const smootherDefaults = this.smootherEntry.method_defaults?.[this.method];
    return { ...defaults, ...smootherDefaults, ...(input?.files.markers && markerDefaults) };
  }

  selectMethod(method) {
    this.method = method;
    this.methodOptions = {};
  }

  selectSmoother(smoother) {
    this.#selectedSmoother = smoother;
    this.smootherOptions = {};
  }

  /** The options that select the cut of a hierarchy. They are mutually exclusive. */
  get cutOptions() {
    return "level" in this.methodEntry.defaults ? ["level", "regions", "region_area"] : [];
  }

  /** Setting one of `cutOptions` removes the others. */
  setMethodOption(name, value) {
    if (this.cutOptions.includes(name)) {
      for (const other of this.cutOptions) if (other !== name) delete this.methodOptions[other];
    }
    setOption(this.methodOptions, name, value);
  }

  /** Also selects the current smoother, so that a change of method keeps the option. */
  setSmootherOption(name, value) {
    this.#selectedSmoother = this.smoother;
    setOption(this.smootherOptions, name, value);
  }

  setProcessingOption(name, value) {
    setOption(this.processingOptions, name, value);
  }

  /**
   * Copies the Settings `other`, except for the smoother. `tv` alters every image, whereas a
   * denoiser leaves a clean image unchanged and would give two identical panes.
   */
  contrastWith(other) {
    this.selectMethod(other.method);
    this.selectSmoother(other.smoother === "tv" ? "none" : "tv");
    this.methodOptions = { ...other.methodOptions };
    this.processingOptions = { ...other.processingOptions };
  }

  /** `input` is an ImageInput, and `outputOptions` holds `format`, its options, and any `regions`. */
  buildSegmentRequest(input, outputOptions) {
    const query = {
      method: this.method,
      ...this.methodOptions,
      ...this.#buildSmoothingQuery(input),
      ...outputOptions,
    };
    if ("regions" in outputOptions) delete query.level;
    return input.buildRequest("segment", query, { includeMarkers: this.methodEntry.takes_markers });
  }

  buildSmoothRequest(input, outputOptions) {
    return input.buildRequest("smooth", { ...this.#buildSmoothingQuery(input), ...outputOptions });
  }

  #buildSmoothingQuery(input) {
    const query = { smoother: this.smoother, ...this.smootherOptions, ...this.processingOptions };
    if (!input.files.depth) delete query.depth_weight;
    return query;
  }
}
