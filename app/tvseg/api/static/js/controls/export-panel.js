// Exports the active pane in any format. The download and the curl command are the same request.

import { $, createElement, saveBlob, setText } from "../dom.js";
import { formatCurlCommand } from "../server/curl.js";
import { postRequest } from "../server/http-client.js";
import { errorStore } from "../state/error-store.js";
import { setOption } from "../state/options.js";
import { createOptionFields, renderInlineCode } from "./fields.js";

const FORMAT_GROUPS = [
  {
    label: "Regions",
    registryKey: "formats",
    optionPrefix: "",
    stemSuffix: "tvseg",
    buildRequest: (settings, ...args) => settings.buildSegmentRequest(...args),
  },
  {
    label: "Smoothed image",
    registryKey: "picture_formats",
    optionPrefix: "smoothed ",
    stemSuffix: "smoothed",
    buildRequest: (settings, ...args) => settings.buildSmoothRequest(...args),
  },
];

/** The format that corresponds to each view, preselected until the user selects one. */
const FORMAT_BY_VIEW = {
  boundaries: "formats/overlay",
  mean: "formats/mean",
  colours: "formats/color",
  smoothed: "picture_formats/preview",
};

const COPIED_LABEL_MS = 1500;

export function bindExportPanel(app) {
  const select = $("#format");
  const formats = populateFormatSelect(select, app.registry);
  let formatOptions = {};
  let previousView = null;
  let followsView = true;

  /** Uses the requested input, since the displayed image lags behind it while loading. */
  function buildExport() {
    const { buildRequest, stemSuffix, format, suffix } = formats.get(select.value);
    const { input } = app.loader;
    return {
      request: buildRequest(app.activePane.settings, input, { format, ...formatOptions }),
      fileName: input.getOutputName(stemSuffix + suffix),
    };
  }

  function renderFormatOptions() {
    const { summary, schema } = formats.get(select.value);
    formatOptions = {};
    $("#format-summary").replaceChildren(...renderInlineCode(summary));
    const onChange = (name, value) => {
      setOption(formatOptions, name, value);
      render();
    };
    $("#format-options").replaceChildren(...createOptionFields(schema.properties, {}, onChange));
  }

  function render() {
    if (followsView && app.view !== previousView && app.view in FORMAT_BY_VIEW) {
      previousView = app.view;
      select.value = FORMAT_BY_VIEW[app.view];
      renderFormatOptions();
    }
    $("#download").disabled = $("#copy").disabled = !app.loader.input;
    if (!app.loader.input) return setText($("#curl"), "");
    const { request, fileName } = buildExport();
    setText($("#curl"), formatCurlCommand(request, fileName));
  }

  select.onchange = () => {
    followsView = false;
    renderFormatOptions();
    render();
  };
  $("#download").onclick = ({ currentTarget: button }) => {
    if (button.ariaBusy === "true") return;
    const { request, fileName } = buildExport();
    const download = () => downloadExport(request, fileName, button);
    errorStore.runAndReport("download", download, `Cannot export ${fileName}.`);
  };
  $("#copy").onclick = () => errorStore.runAndReport("copy", copyCurlCommand);
  app.subscribeWithPanes(render);
  render();
}

/** Returns a Map from each option's value to its registry entry, merged with its group. */
function populateFormatSelect(select, registry) {
  const formats = new Map();
  for (const group of FORMAT_GROUPS) {
    const options = Object.entries(registry[group.registryKey]).map(([format, entry]) => {
      const key = `${group.registryKey}/${format}`;
      formats.set(key, { ...group, ...entry, format });
      return new Option(group.optionPrefix + format, key);
    });
    select.append(createElement("optgroup", { label: group.label }, ...options));
  }
  return formats;
}

async function downloadExport(request, fileName, button) {
  Object.assign(button, { ariaBusy: "true", textContent: "Exporting…" });
  try {
    saveBlob(await (await postRequest(request)).blob(), fileName);
  } finally {
    Object.assign(button, { ariaBusy: "false", textContent: "Download" });
  }
}

/** Unlike navigator.clipboard, execCommand is also available over plain HTTP. */
function copyCurlCommand() {
  getSelection().selectAllChildren($("#curl"));
  if (!document.execCommand("copy")) {
    throw new Error("The browser denied clipboard access. Copy the selected command manually.");
  }
  getSelection().removeAllRanges();
  setText($("#copy"), "Copied");
  setTimeout(() => setText($("#copy"), "Copy"), COPIED_LABEL_MS);
}
