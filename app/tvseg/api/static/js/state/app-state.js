// The state that both panes share: the image, the view, the camera and the selection.

import { Observable } from "../observable.js";
import { Camera } from "./camera.js";
import { ImageLoader } from "./image-loader.js";
import { filterByName, PROCESSING_OPTIONS } from "./options.js";
import { PaneState } from "./pane-state.js";
import { Selection } from "./selection.js";

export class AppState extends Observable {
  image = null;
  view = "boundaries";

  /** What a click selects: "object", "exclude" or "region". */
  tool = "object";

  wipeEnabled = false;
  wipePercent = 50;
  comparing = false;
  camera = new Camera();
  selection = new Selection();
  #hasCompared = false;

  /** `registry` is the body of /methods. */
  constructor(registry) {
    super();
    this.registry = registry;
    this.panes = [new PaneState("A", registry), new PaneState("B", registry)];

    /** The pane that the sidebar edits and exports. */
    this.activePane = this.panes[0];

    const { properties } = registry.routes["/smooth"].schema;
    const isReadOption = (name) => !PROCESSING_OPTIONS.includes(name);
    this.loader = new ImageLoader(filterByName(properties, isReadOption));
    this.loader.subscribe(() => {
      if (this.loader.image !== this.image) this.#setImage(this.loader.image);
      this.notify();
    });
  }

  update(values) {
    Object.assign(this, values).notify();
  }

  /** Subscribes to this state and to that of each pane. */
  subscribeWithPanes(listener) {
    for (const observable of [this, ...this.panes]) observable.subscribe(listener);
  }

  /** Shows or hides pane B, which keeps its settings while it is hidden. */
  setComparing(comparing) {
    const [paneA, paneB] = this.panes;
    if (comparing && !this.#hasCompared) paneB.settings.contrastWith(paneA.settings);
    this.#hasCompared ||= comparing;
    paneB.setImage(comparing ? this.image : null);
    this.update({ comparing, activePane: comparing ? paneB : paneA });
  }

  #setImage(image) {
    const isNewFile = image.input.files.image !== this.image?.input.files.image;
    const isResized = image.width !== this.image?.width || image.height !== this.image?.height;
    this.image = image;
    if (isNewFile || isResized) this.camera.reset(image);
    this.selection.setImage(image);
    for (const pane of this.panes) {
      if (isNewFile) pane.settings.processingOptions = {};
      if (this.comparing || pane === this.panes[0]) pane.setImage(image);
    }
  }
}
