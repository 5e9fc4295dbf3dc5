// The current errors: at most one for each source, such as a pane, the image loader or a download.

import { Observable } from "../observable.js";
import { connection } from "../server/connection.js";

class ErrorStore extends Observable {
  #entries = new Map();

  constructor() {
    super();
    connection.subscribe(() => {
      for (const entry of this.entries) if (entry.error.isConnectionFailure) entry.retry?.();
    });
  }

  /** Each entry is { source, error, message, retry, correction }. */
  get entries() {
    return [...this.#entries.values()];
  }

  /**
   * Replaces the error of `source`, which is any value that identifies the operation.
   *
   * `context` is a sentence that precedes the error's message. `retry()` repeats the operation,
   * and is offered only if the error is retryable. `correction` is { properties, apply }: the
   * schemas of options that may resolve the error, and a callback for (name, value).
   */
  report(source, error, { context, retry, correction } = {}) {
    const message = context ? `${context} ${error.message}` : error.message;
    if (!error.isRetryable) retry = null;
    this.#entries.set(source, { source, error, message, retry, correction });
    this.notify();
  }

  clear(source) {
    if (this.#entries.delete(source)) this.notify();
  }

  /** Runs the async function `operation`, and reports its failure with a retry. */
  async runAndReport(source, operation, context) {
    this.clear(source);
    try {
      await operation();
    } catch (error) {
      const retry = () => this.runAndReport(source, operation, context);
      this.report(source, error, { context, retry });
    }
  }
}

export const errorStore = new ErrorStore();
