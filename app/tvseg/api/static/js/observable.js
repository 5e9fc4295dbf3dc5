// Change notification and memoisation: how the views follow the state.

export class Observable extends EventTarget {
  subscribe(listener) {
    this.addEventListener("change", listener);
  }

  notify() {
    this.dispatchEvent(new Event("change"));
  }
}

/** Stores the latest value under each name, with the dependencies that it was computed from. */
export class Memo {
  #entries = new Map();

  /** Calls `compute` only if an element of `dependencies` differs from the previous call's. */
  get(name, dependencies, compute) {
    const previous = this.#entries.get(name)?.dependencies;
    if (!previous?.every((dependency, index) => dependency === dependencies[index])) {
      this.#entries.set(name, { dependencies, value: compute() });
    }
    return this.#entries.get(name).value;
  }
}
