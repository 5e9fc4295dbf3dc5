// The selection being edited and the objects kept before it, with undo, for each page of a file.
//
// A snapshot is immutable and holds:
//   prompts     { method, points, box } for /select, or null
//   baseMask    the pixels selected by other means, which are added to the prompts' object
//   mask, area  the displayed selection
//   isStale     whether `mask` does not reflect `prompts` yet
//   objects     the kept objects, as trimmed masks; `keptMask` is their union

import { clamp } from "../numbers.js";
import { Observable } from "../observable.js";
import { fetchObjectMask } from "../server/select-client.js";
import { errorStore } from "./error-store.js";
import { History } from "./history.js";
import { computeArea, fillRegion, invertMask, trimMask, uniteMasks } from "./masks.js";

/** Each undo step holds a mask, so a large image gets fewer steps. */
const HISTORY_BYTES = 400e6;
const MIN_UNDO_STEPS = 10;

export class Selection extends Observable {
  image = null;
  loading = false;

  #history = new History(createSnapshot(new Uint8Array()), 0);
  #historiesByPage = new Map();

  /** The masks and kept objects that have been downloaded. */
  #saved = new WeakSet();

  get current() {
    return this.#history.current;
  }

  get canUndo() {
    return this.#history.canUndo;
  }

  get canRedo() {
    return this.#history.canRedo;
  }

  get hasUnsavedWork() {
    return [...this.#historiesByPage.values()].some(({ current: { area, mask, objects } }) =>
      [...objects, ...(area ? [mask] : [])].some((item) => !this.#saved.has(item)),
    );
  }

  /** Other bands or another mask keep the selection. Only another file discards it. */
  setImage(image) {
    if (image.input.files.image !== this.image?.input.files.image) this.#historiesByPage.clear();
    const key = [image.input.options.page ?? 1, image.width, image.height].join();
    if (!this.#historiesByPage.has(key)) {
      const maxLength = Math.max(MIN_UNDO_STEPS, Math.floor(HISTORY_BYTES / image.pixels.length));
      const snapshot = createSnapshot(new Uint8Array(image.pixels.length));
      this.#historiesByPage.set(key, new History(snapshot, maxLength));
    }
    this.image = image;
    this.#history = this.#historiesByPage.get(key);
    this.#refresh();
  }

  /** Adds the object at the image point `point`. */
  includePoint(point, method) {
    const pixel = this.#findPixel(point);
    if (pixel) this.#pushPrompts({ method, points: this.#appendPoint(pixel, true) });
  }

  /** Removes the part of the selection at `point`. `regions` may be null. */
  excludePoint(point, method, regions) {
    const pixel = this.#findPixel(point);
    if (!pixel) return;
    let { baseMask } = this.current;
    const label = baseMask[pixel.index] && regions?.getLabelAt(point);
    if (label) baseMask = fillRegion(baseMask, regions, label, 0);
    const points = this.#appendPoint(pixel, false);
    if (this.current.prompts?.box || points.some(({ isForeground }) => isForeground)) {
      this.#pushPrompts({ method, points }, baseMask);
    } else if (label) {
      this.#pushMask(baseMask);
    }
  }

  /** Selects the object in the box that has the image points `first` and `second` as corners. */
  setBox(first, second, method) {
    const getRange = (axis, length) => [
      clamp(Math.floor(Math.min(first[axis], second[axis])), 0, length),
      clamp(Math.ceil(Math.max(first[axis], second[axis])), 0, length),
    ];
    const [left, right] = getRange("x", this.image.width);
    const [top, bottom] = getRange("y", this.image.height);
    const box = { left, top, right, bottom };
    if (left < right && top < bottom) this.#pushPrompts({ method, box });
  }

  /** Selects the region at the image point `point`, or deselects it if that pixel is selected. */
  toggleRegion(regions, point) {
    const label = regions.getLabelAt(point);
    if (!label) return;
    const { mask } = this.current;
    this.#pushMask(fillRegion(mask, regions, label, 1 - mask[this.#findPixel(point).index]));
  }

  invert() {
    this.#pushMask(invertMask(this.current.mask, this.image));
  }

  /** Moves the selection to the kept objects, so that the next click starts another. */
  keepObject() {
    const { mask, area, isStale, objects, keptMask } = this.current;
    if (!area || isStale) return;
    const object = trimMask(mask);
    if (this.#saved.has(mask)) this.#saved.add(object);
    const kept = { objects: [...objects, object], keptMask: uniteMasks(keptMask, mask) };
    this.#pushMask(new Uint8Array(mask.length), kept);
  }

  /** Clears the selection, but not the kept objects. */
  clear() {
    const { area, prompts, mask } = this.current;
    if (area || prompts) this.#pushMask(new Uint8Array(mask.length));
  }

  clearAll() {
    this.#push(createSnapshot(new Uint8Array(this.image.pixels.length)));
  }

  undo() {
    this.#history.undo();
    this.#refresh();
  }

  redo() {
    this.#history.redo();
    this.#refresh();
  }

  markSaved(items) {
    for (const item of items) this.#saved.add(item);
  }

  #findPixel(point) {
    const { width, height } = this.image;
    const [x, y] = [Math.floor(point.x), Math.floor(point.y)];
    return x >= 0 && y >= 0 && x < width && y < height ? { x, y, index: y * width + x } : null;
  }

  /** A point replaces an earlier one on the same pixel, which could contradict it. */
  #appendPoint(pixel, isForeground) {
    const others = this.current.prompts?.points.filter(({ index }) => index !== pixel.index) ?? [];
    return [...others, { ...pixel, isForeground }];
  }

  #pushPrompts(changes, baseMask = this.current.baseMask) {
    const prompts = { points: [], box: null, ...this.current.prompts, ...changes };
    this.#push({ ...this.current, prompts, baseMask, isStale: true });
  }

  #pushMask(mask, { objects, keptMask } = this.current) {
    this.#push({ ...createSnapshot(mask), objects, keptMask });
  }

  #push(snapshot) {
    this.#history.push(snapshot);
    this.#refresh();
  }

  /** Requests run one at a time: aborting one would discard the server's work on the image. */
  async #refresh() {
    errorStore.clear(this);
    if (this.loading || !this.current.isStale) return this.notify();
    const [history, snapshot] = [this.#history, this.current];
    this.loading = true;
    this.notify();
    let failure = null;
    try {
      const objectMask = await fetchObjectMask(this.image.input, snapshot.prompts);
      const mask = uniteMasks(snapshot.baseMask, objectMask);
      if (history.current === snapshot) {
        history.current = { ...snapshot, mask, area: computeArea(mask), isStale: false };
      }
    } catch (error) {
      failure = error;
    }
    this.loading = false;
    if (!failure || this.current !== snapshot) return this.#refresh();
    // The server would reject every later request that still held the rejected prompt.
    if (!failure.isRetryable) this.undo();
    errorStore.report(this, failure, { retry: () => this.#refresh() });
    this.notify();
  }
}

const createSnapshot = (mask) => ({
  prompts: null,
  baseMask: mask,
  mask,
  area: computeArea(mask),
  isStale: false,
  objects: [],
  keptMask: mask,
});
