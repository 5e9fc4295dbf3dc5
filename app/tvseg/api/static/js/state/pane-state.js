// One pane's settings applied to the image: requests the segmentation and holds the result.

import { Observable } from "../observable.js";
import { parseStageTimings, postRequest } from "../server/http-client.js";
import { errorStore } from "./error-store.js";
import { Leaves } from "./leaves.js";
import { Regions } from "./regions.js";
import { Settings } from "./settings.js";
import { SmoothedPreview } from "./smoothed-preview.js";
import { Tree } from "./tree.js";

/** Long enough for repeated key presses to cause one request. */
const DEBOUNCE_MS = 200;

/** Above this pixel count, the server builds a finer tree for more regions than the next. */
const MAX_FULL_SIZE_PIXELS = 308_802;
const MAX_COARSE_REGIONS = 100;

/** A tree with more leaves was built at full resolution. */
const MAX_COARSE_LEAVES = 15_000;

export class PaneState extends Observable {
  image = null;
  regions = null;
  timings = [];
  smoothed = new SmoothedPreview();

  /** The X-Warning of the last response, which names an option that could not be met. */
  warning = null;

  /** Whether `regions` awaits a response from the server. */
  loading = false;

  /** Whether the last request failed. `regions` is then null, or an unconfirmed cut. */
  failed = false;

  /** The slider's maximum. A confirmation that returns a finer tree does not rescale it. */
  maxRegionCount = 1;

  #tree = null;

  /** A tree that also has the server's cuts above MAX_COARSE_REGIONS, if `#tree` may not. */
  #fineTree = null;

  #controller = new AbortController();
  #debounceTimer;

  constructor(name, registry) {
    super();
    this.name = name;
    this.settings = new Settings(registry);
    this.smoothed.subscribe(() => this.notify());
  }

  get hasTree() {
    return this.#tree !== null;
  }

  /** Segments the SourceImage `image`. Null cancels all requests and releases the results. */
  setImage(image) {
    this.image = image;
    this.regions = null;
    this.timings = [];
    this.smoothed.reset();
    this.applySettings();
  }

  /** Call after changing `settings`. */
  applySettings() {
    this.#tree = this.#fineTree = null;
    this.#requestRegions();
  }

  /** Cuts the tree into `count` regions without a request. `confirmCut` must follow. */
  previewCut(count) {
    this.#beginLoading();
    this.settings.setMethodOption("regions", count);
    if (this.#tree) this.regions = (this.#fineTree ?? this.#tree).cut(count);
    this.notify();
  }

  /**
   * Requests the previewed cut. The server may build a finer tree for this count, and the
   * displayed regions must equal those of a download.
   */
  confirmCut() {
    clearTimeout(this.#debounceTimer);
    if (this.loading) this.#debounceTimer = setTimeout(() => this.#requestRegions(), DEBOUNCE_MS);
  }

  /** Lets the method determine the region count again. */
  resetRegionCount() {
    this.settings.setMethodOption("regions", undefined);
    this.applySettings();
  }

  loadSmoothed() {
    this.smoothed.load(this.settings.buildSmoothRequest(this.image.input, { format: "preview" }));
  }

  #beginLoading() {
    clearTimeout(this.#debounceTimer);
    this.#controller.abort();
    this.#controller = new AbortController();
    this.loading = this.image !== null;
    this.failed = false;
    this.warning = null;
    errorStore.clear(this);
    return this.#controller.signal;
  }

  async #requestRegions() {
    const signal = this.#beginLoading();
    this.notify();
    if (!this.image) return;
    try {
      const { installed, how_to_install: installHint } = this.settings.methodEntry;
      if (!installed) throw new Error(installHint);
      await (this.settings.cutsHierarchy ? this.#loadCut(signal) : this.#loadPartition(signal));
    } catch (error) {
      if (signal.aborted) return;
      // With a tree, the regions are a cut for the current settings. Otherwise they are stale.
      if (!this.#tree) this.regions = null;
      this.timings = [];
      this.failed = true;
      // The preview does not include the markers, so this is the request that rejects them.
      const { markers } = this.image.input.files;
      const context = markers && error.message.includes("marker") && `Cannot use ${markers.name}.`;
      errorStore.report(this, error, { context, retry: () => this.#requestRegions() });
    }
    this.loading = false;
    this.notify();
  }

  async #loadCut(signal) {
    const { tree, count, timings } = await this.#fetchTree(signal);
    this.maxRegionCount = this.#tree ? Math.max(this.maxRegionCount, count) : tree.leaves.count;
    this.#tree = tree;
    this.regions = tree.cut(count);
    this.timings = timings;
    if (this.settings.methodOptions.regions > MAX_COARSE_REGIONS) this.#fineTree = tree;
    // Only the slider needs it. If this fails, the slider previews the coarse tree.
    else this.#loadFineTree(signal).catch(() => null);
  }

  async #loadFineTree(signal) {
    const { image, settings } = this;
    const isDownsampled =
      settings.cutOptions.length &&
      image.width * image.height > MAX_FULL_SIZE_PIXELS &&
      this.#tree.leaves.count <= MAX_COARSE_LEAVES;
    if (this.#fineTree || !isDownsampled || settings.methodOptions.region_area) return;
    const cut = { format: "tree", regions: MAX_COARSE_REGIONS + 1 };
    const request = settings.buildSegmentRequest(image.input, cut);
    const response = await postRequest(request, signal);
    const tree = await Tree.fromJson(await response.json(), image);
    signal.throwIfAborted();
    this.#fineTree = tree;
  }

  /** Fetches the label map first, since agglomeration into a tree delays the result. */
  async #loadPartition(signal) {
    const response = await this.#postSegmentRequest("rgb", signal);
    const count = +response.headers.get("X-Region-Count");
    const leaves = await Leaves.fromPng(await response.blob(), count, this.image);
    signal.throwIfAborted();
    this.regions = Regions.fromLeaves(leaves);
    this.timings = parseStageTimings(response);
    this.maxRegionCount = count;
    this.notify();
    if (this.settings.findsInstances) return;
    // Only the slider needs the tree. If this fails, typing a count repeats the request.
    const result = await this.#fetchTree(signal).catch(() => null);
    signal.throwIfAborted();
    this.#tree = result?.tree ?? null;
  }

  async #fetchTree(signal) {
    const response = await this.#postSegmentRequest("tree", signal);
    const body = await response.json();
    signal.throwIfAborted();
    const tree = await Tree.fromJson(body, this.image, this.#tree);
    signal.throwIfAborted();
    return { tree, count: body.regions, timings: parseStageTimings(response) };
  }

  async #postSegmentRequest(format, signal) {
    const request = this.settings.buildSegmentRequest(this.image.input, { format });
    const response = await postRequest(request, signal);
    this.warning = response.headers.get("X-Warning");
    return response;
  }
}
