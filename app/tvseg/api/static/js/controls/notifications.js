// Errors and upload progress. Both have a fixed position, to be visible at any scroll offset.

import { $, createElement, setText } from "../dom.js";
import { formatNumber } from "../numbers.js";
import { uploads } from "../server/http-client.js";
import { errorStore } from "../state/error-store.js";
import { createOptionFields } from "./fields.js";

export function bindNotifications() {
  errorStore.subscribe(renderErrors);
  uploads.subscribe(renderUploadProgress);
}

/** Entries with equal messages, such as both panes' after a disconnection, share a banner. */
function renderErrors() {
  const groups = Map.groupBy(errorStore.entries, (entry) => entry.message);
  $("#errors").replaceChildren(...[...groups.values()].map(createErrorBanner));
}

function createErrorBanner(entries) {
  const [{ message, retry, correction }] = entries;
  const createButton = (text, action) =>
    createElement("button", { onclick: () => entries.forEach(action) }, text);
  const banner = createElement("div", { className: "error" });
  banner.append(createElement("p", { role: "alert" }, message));
  if (correction) banner.append(...createOptionFields(correction.properties, {}, correction.apply));
  if (retry) banner.append(createButton("Retry", (entry) => entry.retry?.()));
  banner.append(createButton("Dismiss", (entry) => errorStore.clear(entry.source)));
  return banner;
}

function renderUploadProgress() {
  const [upload] = uploads.active;
  const root = $("#upload-progress");
  root.hidden = !upload;
  if (!upload) return;
  const { fileName, sentBytes, totalBytes } = upload;
  const progress = $("progress", root);
  if (sentBytes < totalBytes) {
    const [sent, total] = [sentBytes, totalBytes].map((bytes) => formatNumber(bytes / 1e6, 2));
    setText($("span", root), `Uploading ${fileName}: ${sent} of ${total} MB`);
    progress.value = sentBytes / totalBytes;
  } else {
    setText($("span", root), `Processing ${fileName}`);
    progress.removeAttribute("value");
  }
}
