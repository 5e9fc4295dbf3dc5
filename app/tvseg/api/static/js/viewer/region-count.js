// A pane's region count: a logarithmic slider, a number input and the Auto button.

import { $, setText } from "../dom.js";
import { clamp, formatCount, pluralise } from "../numbers.js";

const STEPS_BY_KEY = {
  ArrowLeft: -1,
  ArrowDown: -1,
  ArrowRight: 1,
  ArrowUp: 1,
  PageDown: -10,
  PageUp: 10,
};

/** One step changes the count by this fraction, rounded up. */
const STEP_FRACTION = 0.03;

/** Binds the controls in the element `root` to the PaneState `state`. */
export function bindRegionCount(root, state) {
  const slider = $(".count-slider", root);
  const input = $(".count-input", root);
  const autoButton = $(".count-auto", root);
  const getRequestedCount = () => state.settings.methodOptions.regions;
  const getDisplayedCount = () => (state.loading && getRequestedCount()) || state.regions?.count;
  let dragging = false;
  let typing = false;

  function setCount(count) {
    state.previewCut(count);
    state.confirmCut();
  }

  slider.oninput = () => {
    if (!state.hasTree) return;
    state.previewCut(Math.round(Math.max(state.maxRegionCount, 1) ** slider.valueAsNumber));
    if (!dragging) state.confirmCut();
  };
  slider.onpointerdown = () => (dragging = state.hasTree);
  for (const type of ["pointerup", "pointercancel", "change"]) {
    slider.addEventListener(type, () => {
      if (dragging) state.confirmCut();
      dragging = false;
    });
  }
  slider.onkeydown = (event) => {
    if (!(event.key in STEPS_BY_KEY)) return;
    event.preventDefault();
    const count = getDisplayedCount() || 1;
    const step = STEPS_BY_KEY[event.key] * Math.ceil(count * STEP_FRACTION);
    setCount(clamp(count + step, 1, Math.max(state.maxRegionCount, 1)));
  };

  input.oninput = () => (typing = true);
  input.onchange = input.onblur = () => {
    if (!typing) return;
    typing = false;
    if (!input.validity.valid) render("The region count must be an integer of at least 1.");
    else if (input.value === "") state.resetRegionCount();
    else setCount(input.valueAsNumber);
  };
  autoButton.onclick = () => {
    state.resetRegionCount();
    $(".viewport", root).focus(); // The button is now disabled, and would drop the focus.
  };

  function render(message = explainCount(state) || (state.warning ?? "")) {
    const count = getDisplayedCount();
    const { maxRegionCount, hasTree } = state;
    // Without a tree the slider has no range, and moving it would cancel the pending request.
    slider.disabled = !hasTree;
    input.readOnly = state.settings.findsInstances;
    dragging &&= hasTree;
    if (!typing) input.value = count ?? "";
    if (!dragging && count) {
      slider.value = maxRegionCount > 1 ? Math.log(count) / Math.log(maxRegionCount) : 1;
    }
    slider.ariaValueText = formatCount(count ?? 0, "region");
    autoButton.disabled = getRequestedCount() === undefined;
    setText($(".count-unit", root), pluralise("region", count));
    setText($(".count-message", root), message);
  }
  state.subscribe(() => render());
  render();
}

/** Explains why the result has a count other than the requested one. Otherwise returns "". */
function explainCount({ settings, regions, loading }) {
  const requestedCount = settings.methodOptions.regions;
  if (loading || !regions || !requestedCount || requestedCount === regions.count) return "";
  const actual = formatCount(regions.count, "region");
  const reason =
    requestedCount > regions.count
      ? `${settings.method} finds at most ${actual} with these settings`
      : `the valid pixels form ${actual} that are not adjacent and cannot merge`;
  return `Requested ${formatCount(requestedCount, "region")}, but ${reason}.`;
}
