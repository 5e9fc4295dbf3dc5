// Keyboard input on a viewport. The arrow keys move a cursor that replaces the mouse pointer.

import { $ } from "../dom.js";
import { clamp } from "../numbers.js";
import { ZOOM_STEP } from "../state/camera.js";

const DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const PAGE_STEPS = { PageUp: -1, PageDown: 1 };
const CURSOR_STEP_PX = 12;
const PAN_STEP_PX = 60;

export function bindKeyboardInput(viewport, pane, app) {
  const cursorElement = $(".cursor", viewport);
  let cursor = null;

  function moveCursor({ x, y }) {
    cursor = { x: clamp(x, 0, pane.size.width - 1), y: clamp(y, 0, pane.size.height - 1) };
    Object.assign(cursorElement.style, { left: `${cursor.x}px`, top: `${cursor.y}px` });
    cursorElement.hidden = false;
    pane.handleHover(cursor);
  }

  /** Returns whether the key has a binding. `point` is the position of the cursor. */
  function handleKey({ key, shiftKey }, point) {
    const [dx, dy] = DIRECTIONS[key] ?? [0, 0];
    const translate = (step) => ({ x: point.x + dx * step, y: point.y + dy * step });
    if (key in DIRECTIONS && shiftKey) pane.panAndZoom(point, translate(-PAN_STEP_PX), 1);
    else if (key in DIRECTIONS) point = translate(CURSOR_STEP_PX);
    else if (key === "Enter" || key === " ") {
      // After a mouse click the cursor is hidden, and the first press only shows it.
      if (!cursorElement.hidden) pane.handleClick(point, shiftKey);
    } else if (key.toLowerCase() === "k") app.selection.keepObject();
    else if (key in PAGE_STEPS && app.image.pageCount > 1) app.loader.stepPage(PAGE_STEPS[key]);
    else if (key === "+" || key === "=") pane.panAndZoom(point, point, ZOOM_STEP);
    else if (key === "-") pane.panAndZoom(point, point, 1 / ZOOM_STEP);
    else if (key === "0") app.camera.zoomToFit();
    else if (key === "Escape") app.selection.clear();
    else return false;
    moveCursor(point);
    return true;
  }

  viewport.onkeydown = (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !app.image) return;
    if (handleKey(event, cursor ?? pane.centre)) event.preventDefault();
  };
  viewport.onfocus = () => {
    if (viewport.matches(":focus-visible")) moveCursor(cursor ?? pane.centre);
  };
  viewport.onblur = () => {
    if (!cursorElement.hidden) pane.handleHover(null);
    cursorElement.hidden = true;
  };
}
