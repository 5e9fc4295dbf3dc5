// The view of one PaneState: viewport, caption, region properties, region count and timings.

import { $, setText } from "../dom.js";
import { formatNumber } from "../numbers.js";
import { Memo } from "../observable.js";
import { bindKeyboardInput } from "./keyboard-input.js";
import { Layers } from "./layers.js";
import { bindPointerInput } from "./pointer-input.js";
import { bindRegionCount } from "./region-count.js";
import { renderRegionProperties } from "./region-properties.js";
import { bindWipeHandle, renderWipeHandle } from "./wipe.js";

export class Pane {
  #hoverPoint = null;
  #draggedBox = null;
  #animationFrameId = 0;
  #memo = new Memo();

  constructor(state, app) {
    Object.assign(this, { state, app });
    this.root = document.importNode($("#pane").content.firstElementChild, true);
    this.root.ariaLabel = `Pane ${state.name}`;
    this.viewport = $(".viewport", this.root);
    this.layers = new Layers(this.viewport);
    bindRegionCount(this.root, state);
    bindPointerInput(this.viewport, this);
    bindKeyboardInput(this.viewport, this, app);
    bindWipeHandle($(".wipe-handle", this.root), (wipePercent) => app.update({ wipePercent }));
    // Panning and wiping also focus an element of the frame, but apply to both panes.
    this.root.addEventListener("focusin", ({ target }) => {
      if (!target.closest(".frame") || target.matches(":focus-visible")) this.#activate();
    });
    for (const observable of [state, app, app.camera, app.selection]) {
      observable.subscribe(() => this.#scheduleDraw());
    }
    new ResizeObserver(() => this.#scheduleDraw()).observe(this.viewport);
    this.#scheduleDraw();
  }

  /** The size of the viewport in CSS pixels. */
  get size() {
    const { width, height } = this.viewport.getBoundingClientRect();
    return { width, height };
  }

  get centre() {
    const { width, height } = this.size;
    return { x: width / 2, y: height / 2 };
  }

  handleHover(point) {
    this.#hoverPoint = point;
    this.#scheduleDraw();
  }

  /** Handles a click, a tap or the Enter key at the viewport point `point`. */
  handleClick(point, isSecondary) {
    const { image, regions, settings } = this.state;
    const { selection, tool } = this.app;
    this.#activate();
    if (!image) return;
    const [imagePoint, method] = [this.#convertToImagePoint(point), settings.selectMethodName];
    if (isSecondary || tool === "exclude") selection.excludePoint(imagePoint, method, regions);
    else if (tool === "object") selection.includePoint(imagePoint, method);
    else if (regions) selection.toggleRegion(regions, imagePoint);
  }

  /** Whether a drag draws a box instead of panning. */
  get drawsBox() {
    return this.app.tool === "object" && this.state.image !== null;
  }

  /** Shows the box between the viewport points `corners`, or hides it if that is null. */
  previewBox(corners) {
    const [first, second] = corners?.map((point) => this.#convertToImagePoint(point)) ?? [];
    this.#draggedBox = corners && { left: first.x, top: first.y, right: second.x, bottom: second.y };
    this.#scheduleDraw();
  }

  handleBox(corners) {
    this.#activate();
    const imagePoints = corners.map((point) => this.#convertToImagePoint(point));
    this.app.selection.setBox(...imagePoints, this.state.settings.selectMethodName);
  }

  panAndZoom(from, to, factor) {
    if (this.state.image) this.app.camera.panAndZoom(this.size, from, to, factor);
  }

  #activate() {
    if (this.app.activePane !== this.state) this.app.update({ activePane: this.state });
  }

  #convertToImagePoint(point) {
    return this.app.camera.convertToImagePoint(point, this.size);
  }

  #scheduleDraw() {
    const { state, app, root } = this;
    if (state.image && app.view === "smoothed") state.loadSmoothed();
    else state.smoothed.cancel();
    root.hidden = !app.comparing && state !== app.panes[0];
    root.ariaBusy = String(state.loading || state.smoothed.loading);
    root.classList.toggle("active", app.comparing && app.activePane === state);
    this.#animationFrameId ||= requestAnimationFrame(() => {
      this.#animationFrameId = 0;
      if (state.image && this.size.width && this.size.height) this.#draw();
    });
  }

  #draw() {
    const { state, app, root, size } = this;
    const { view, camera } = app;
    const hoveredLabel =
      this.#hoverPoint && state.regions
        ? state.regions.getLabelAt(this.#convertToImagePoint(this.#hoverPoint))
        : 0;
    const showWipe = app.wipeEnabled && view !== "original";
    this.layers.draw({
      state,
      view,
      showWipe,
      camera,
      size,
      // A highlighted region would obscure the boundary of the object being edited.
      hoveredLabel: app.tool === "region" || !app.selection.current.prompts ? hoveredLabel : 0,
      selection: app.selection.current,
      draggedBox: this.#draggedBox,
    });
    this.viewport.classList.toggle("draws-box", this.drawsBox);
    this.viewport.classList.toggle("zoomed", camera.zoom > 1);
    renderWipeHandle($(".wipe-handle", root), showWipe, app.wipePercent);
    this.#renderProperties(hoveredLabel);
    const caption = formatCaption(view, state);
    setText($(".caption", root), app.comparing ? `${state.name} · ${caption}` : caption);
    setText($(".timings", root), state.timings.map(formatTiming).join(" · "));
  }

  #renderProperties(label) {
    const { regions } = this.state;
    const card = $(".region-properties", this.root);
    card.hidden = !label;
    if (!label) return;
    // The card moves to the half of the viewport that does not contain the pointer.
    card.classList.toggle("top", this.#hoverPoint.y > this.centre.y);
    this.#memo.get("properties", [regions, label], () =>
      card.replaceChildren(...renderRegionProperties(regions, label)),
    );
  }
}

/** Describes what the pane displays, which is the original image after a failed request. */
function formatCaption(view, { settings, regions, smoothed, failed }) {
  const { method, smoother } = settings;
  if (view === "original") return "original";
  if (view === "smoothed") {
    if (smoother === "none") return "original (no smoother)";
    if (smoothed.loading) return `smoothing by ${smoother}…`;
    return smoothed.bitmap ? `smoothed by ${smoother}` : `original (${smoother} failed)`;
  }
  if (failed && !regions) return `original (${method} failed)`;
  return smoother === "none" ? `${method}, no smoother` : `${method}, after ${smoother}`;
}

const formatTiming = ([stage, ms]) => `${stage}\u00a0${formatNumber(ms, ms < 10 ? 1 : 0)}\u00a0ms`;
