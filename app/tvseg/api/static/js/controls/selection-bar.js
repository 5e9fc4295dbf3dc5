// The selection's tools, its buttons and its summary.

import { $, saveBlob, setText } from "../dom.js";
import { formatCount, formatNumber } from "../numbers.js";
import { errorStore } from "../state/error-store.js";
import { encodeCutout, encodeMask, padMask } from "../state/masks.js";
import { createZip } from "../zip.js";

const HINTS_BY_TOOL = {
  object: "Click an object, or drag a box around it.",
  exclude: "Click a selected part that does not belong to the object.",
  region: "Click regions to select them for a mask or a cut-out.",
};

export function bindSelectionBar(app) {
  const { selection } = app;
  const save = (suffix, items, encode) => {
    const { image } = selection;
    const page = image.pageCount > 1 ? `page${image.input.options.page ?? 1}-` : "";
    errorStore.runAndReport("save", async () => {
      saveBlob(await encode(image), image.input.getOutputName(page + suffix));
      selection.markSaved(items);
    });
  };
  const saveSelection = (suffix, encode) => {
    const { mask } = selection.current;
    save(suffix, [mask], (image) => encode(mask, image));
  };
  $("#save-mask").onclick = () => saveSelection("mask.png", encodeMask);
  $("#save-cutout").onclick = () => saveSelection("cut-out.png", encodeCutout);
  $("#save-all").onclick = () => {
    selection.keepObject();
    const { objects } = selection.current;
    save("objects.zip", objects, (image) => encodeObjects(objects, image));
  };
  $("#tools").onchange = ({ target }) => app.update({ tool: target.value });
  $("#keep").onclick = () => selection.keepObject();
  $("#undo").onclick = () => selection.undo();
  $("#redo").onclick = () => selection.redo();
  $("#invert").onclick = () => selection.invert();
  $("#clear").onclick = () =>
    hasOnlyKeptObjects(selection.current) ? selection.clearAll() : selection.clear();
  bindUndoKeys(selection);
  addEventListener("beforeunload", (event) => selection.hasUnsavedWork && event.preventDefault());

  for (const observable of [app, selection]) observable.subscribe(() => render(app));
  render(app);
}

function bindUndoKeys(selection) {
  document.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("[type=text], [type=number], [type=password]");
    if (isTyping || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
    event.preventDefault();
    if (event.shiftKey) selection.redo();
    else selection.undo();
  });
}

function render({ selection, tool }) {
  const { area, objects, prompts, isStale } = selection.current;
  $(`#tools [value="${tool}"]`).checked = true;
  $("#selection-bar").ariaBusy = String(selection.loading);
  for (const id of ["keep", "invert", "save-mask", "save-cutout"]) {
    $(`#${id}`).disabled = !area || isStale;
  }
  $("#save-all").disabled = !(area || objects.length) || isStale;
  $("#undo").disabled = !selection.canUndo;
  $("#redo").disabled = !selection.canRedo;
  $("#clear").disabled = !(area || prompts || objects.length);
  setText($("#clear"), hasOnlyKeptObjects(selection.current) ? "Clear all" : "Clear");
  setText($("#selection-summary"), formatSummary(selection.current, tool));
}

const hasOnlyKeptObjects = ({ area, prompts, objects }) => objects.length && !area && !prompts;

function formatSummary({ area, mask, objects }, tool) {
  const kept = objects.length ? ` ${formatCount(objects.length, "object")} kept.` : "";
  if (!area) return HINTS_BY_TOOL[tool] + kept;
  const percent = formatNumber((100 * area) / mask.length, 1);
  return `Selected ${formatCount(area, "pixel")}, ${percent}% of the image.${kept}`;
}

/** Each object gets files of its own, since objects may overlap. */
async function encodeObjects(objects, image) {
  const files = {};
  for (const [index, object] of objects.entries()) {
    const mask = padMask(object, image);
    const name = `object-${String(index + 1).padStart(3, "0")}.png`;
    files[`masks/${name}`] = await encodeMask(mask, image);
    files[`cut-outs/${name}`] = await encodeCutout(mask, image);
  }
  return createZip(files);
}
