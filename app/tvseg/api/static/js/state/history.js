// Undo and redo over immutable snapshots.

export class History {
  #undoStack = [];
  #redoStack = [];

  /** `maxLength` bounds the number of steps that can be undone. */
  constructor(initialSnapshot, maxLength) {
    Object.assign(this, { current: initialSnapshot, maxLength });
  }

  get canUndo() {
    return this.#undoStack.length > 0;
  }

  get canRedo() {
    return this.#redoStack.length > 0;
  }

  push(snapshot) {
    this.#undoStack = [...this.#undoStack, this.current].slice(-this.maxLength);
    this.#redoStack = [];
    this.current = snapshot;
  }

  undo() {
    this.#move(this.#undoStack, this.#redoStack);
  }

  redo() {
    this.#move(this.#redoStack, this.#undoStack);
  }

  #move(source, target) {
    if (!source.length) return;
    target.push(this.current);
    this.current = source.pop();
  }
}
