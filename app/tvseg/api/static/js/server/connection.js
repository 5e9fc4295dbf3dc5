// Detects that the server is reachable again after a connection failure.

import { Observable } from "../observable.js";

const POLL_INTERVAL_MS = 1000;
const POLL_TIMEOUT_MS = 5000;

/** Notifies its subscribers on reconnection. */
class ConnectionMonitor extends Observable {
  #disconnected = false;
  #polling = false;

  recordSuccess() {
    if (!this.#disconnected) return;
    this.#disconnected = false;
    this.notify();
  }

  /**
   * Polls /health until it succeeds. Success at the first poll is no reconnection: the failure
   * was specific to the request, and automatic retries would repeat it indefinitely.
   */
  async recordFailure() {
    this.#disconnected = true;
    if (this.#polling) return;
    this.#polling = true;
    let wasUnreachable = false;
    while (!(await isServerReady())) {
      wasUnreachable = true;
      await new Promise((resolve) => setTimeout(resolve, POLL_INTERVAL_MS));
    }
    this.#polling = false;
    if (wasUnreachable) this.recordSuccess();
  }
}

const isServerReady = () =>
  fetch("health", { cache: "no-store", signal: AbortSignal.timeout(POLL_TIMEOUT_MS) }).then(
    (response) => response.ok,
    () => false,
  );

export const connection = new ConnectionMonitor();
