// The handle that reveals the original image to its left. Both panes share its position.

import { clamp } from "../numbers.js";

const PERCENT_BY_KEY = {
  ArrowLeft: -5,
  ArrowDown: -5,
  ArrowRight: 5,
  ArrowUp: 5,
  Home: -100,
  End: 100,
};

/** Calls `onMove(percent)` with the position as a percentage of the viewport's width. */
export function bindWipeHandle(handle, onMove) {
  const moveTo = (percent) => onMove(clamp(percent, 0, 100));
  handle.onpointerdown = (event) => handle.setPointerCapture(event.pointerId);
  handle.onpointermove = (event) => {
    if (!handle.hasPointerCapture(event.pointerId)) return;
    const { left, width } = handle.parentElement.getBoundingClientRect();
    moveTo((100 * (event.clientX - left)) / width);
  };
  handle.onkeydown = (event) => {
    if (!(event.key in PERCENT_BY_KEY)) return;
    event.preventDefault();
    moveTo(+handle.ariaValueNow + PERCENT_BY_KEY[event.key]);
  };
}

export function renderWipeHandle(handle, isVisible, percent) {
  handle.hidden = !isVisible;
  handle.ariaValueNow = Math.round(percent);
  handle.parentElement.style.setProperty("--wipe-position", `${percent}%`);
}
