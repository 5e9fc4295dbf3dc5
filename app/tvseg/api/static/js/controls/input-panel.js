// The open image's metadata, its read options and its auxiliary uploads.

import { $, createElement, setText } from "../dom.js";
import { formatCount } from "../numbers.js";
import { Memo } from "../observable.js";
import { createField, createOptionFields } from "./fields.js";
import { findSample } from "./file-input.js";

export function bindInputPanel({ loader, registry }) {
  const uploadFields = Object.entries(registry.routes["/segment"].uploads)
    .filter(([name]) => name !== "image")
    .map(([name, description]) => createUploadField(loader, name, description));
  $("#uploads").append(...uploadFields);

  const memo = new Memo();
  loader.subscribe(() => {
    const { input, image, loading } = loader;
    $("#panes").ariaBusy = String(loading);
    if (image) memo.get("metadata", [image], () => renderMetadata(image));
    // The fields persist for as long as the file does: rebuilding them would interrupt typing.
    memo.get("options", [input?.files.image], () => renderReadOptions(loader));
    markRejectedFields(loader);
  });
}

function renderMetadata({ input, width, height, format, dataType, pageCount, bandCount }) {
  const file = input.files.image;
  const link = $("#file-name");
  URL.revokeObjectURL(link.href);
  // The generic media type prevents an HTML file from running in this origin if the link is opened.
  link.href = URL.createObjectURL(file.slice(0, undefined, "application/octet-stream"));
  link.textContent = link.download = file.name;
  const items = [
    `${width} × ${height}`,
    format,
    formatCount(bandCount, "band"),
    dataType !== "uint8" && dataType,
    pageCount > 1 && `page ${input.options.page ?? 1} of ${pageCount}`,
    findSample(file)?.credit,
  ];
  setText($("#metadata"), ["", ...items.filter(Boolean)].join(" · "));
  const counts = `${formatCount(pageCount, "page")} and ${formatCount(bandCount, "band")}`;
  setText($("#dimensions"), `The file has ${counts}.`);
}

function renderReadOptions(loader) {
  const onChange = (name, value) => loader.setOption(name, value);
  const fields = createOptionFields(loader.optionSchemas, loader.input?.options ?? {}, onChange);
  $("#read-options").replaceChildren(...fields);
}

/** Marks each field whose requested value failed to load. */
function markRejectedFields({ input, image, loading }) {
  const getValue = (source, name) => source?.options[name] ?? source?.files[name];
  for (const field of document.querySelectorAll(":is(#read-options, #uploads) .field")) {
    const { name } = field.dataset;
    const isRejected = !loading && getValue(input, name) !== getValue(image?.input, name);
    $("label", field).control.ariaInvalid = String(isRejected);
  }
}

function createUploadField(loader, name, description) {
  const picker = createElement("input", { type: "file", name, hidden: true });
  const fileName = createElement("span", { className: "muted" });
  const button = createElement("button");
  picker.onchange = () => {
    if (picker.files.length) loader.setFile(name, picker.files[0]);
    picker.value = "";
  };
  button.onclick = () => {
    if (loader.input?.files[name]) loader.setFile(name, undefined);
    else picker.click();
  };
  loader.subscribe(() => {
    const file = loader.input?.files[name];
    setText(fileName, file?.name ?? "none");
    setText(button, file ? "Remove" : "Choose");
    button.ariaLabel = `${button.textContent} ${name}`;
  });
  return createField(name, description, picker, fileName, button);
}
