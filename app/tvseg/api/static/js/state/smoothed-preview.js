// The smoothed image of one pane, fetched on demand.

import { Observable } from "../observable.js";
import { buildUrl, postRequest } from "../server/http-client.js";
import { errorStore } from "./error-store.js";
import { decodePng } from "./pixels.js";

export class SmoothedPreview extends Observable {
  /** While `loading`, this is the previous result. After a failure it is null. */
  bitmap = null;

  loading = false;
  #url = null;
  #controller = new AbortController();

  /** Fetches `request`, unless it equals the previous one. */
  load(request) {
    if (buildUrl(request).href !== this.#url) this.#fetch(request);
  }

  /** Cancels a pending request and forgets a failed one, so that the next `load` repeats it. */
  cancel() {
    this.#controller.abort();
    if (this.loading || !this.bitmap) this.#url = null;
    this.loading = false;
    errorStore.clear(this);
  }

  reset() {
    this.bitmap = null;
    this.cancel();
  }

  async #fetch(request) {
    this.cancel();
    const { signal } = (this.#controller = new AbortController());
    this.#url = buildUrl(request).href;
    this.loading = true;
    this.notify();
    try {
      const bitmap = await decodePng(await (await postRequest(request, signal)).blob());
      signal.throwIfAborted();
      this.bitmap = bitmap;
    } catch (error) {
      if (signal.aborted) return;
      this.bitmap = null;
      errorStore.report(this, error, { retry: () => this.#fetch(request) });
    }
    this.loading = false;
    this.notify();
  }
}
