// Opens an image from the file picker, a drop, a paste or a sample.

import { $, createElement } from "../dom.js";
import { fetchResource } from "../server/http-client.js";
import { errorStore } from "../state/error-store.js";

const SAMPLE_DIRECTORY = "static/samples/";

const samplesByFile = new WeakMap();

/** Resolves to an array of { file, title, credit }. */
export async function fetchSamples() {
  return (await fetchResource(`${SAMPLE_DIRECTORY}samples.json`)).json();
}

/** Returns the sample that `file` was fetched for, or undefined for a user's file. */
export const findSample = (file) => samplesByFile.get(file);

export function openSample(loader, sample) {
  loader.openRemoteFile(async () => {
    const response = await fetchResource(SAMPLE_DIRECTORY + sample.file);
    const file = new File([await response.blob()], sample.file);
    samplesByFile.set(file, sample);
    return file;
  });
}

export function bindFileInput({ loader, selection }, samples) {
  const confirmDiscard = () =>
    !selection.hasUnsavedWork || confirm("Open another image, and discard the unsaved selection?");
  const openFirstFile = (files) => {
    errorStore.clear("drop");
    if (files.length && confirmDiscard()) loader.openFile(files[0]);
  };
  $("#open").onclick = () => $("#file").click();
  $("#file").onchange = ({ target }) => {
    openFirstFile(target.files);
    target.value = ""; // Otherwise, picking the same file again fires no event.
  };
  document.addEventListener("paste", ({ clipboardData }) => openFirstFile(clipboardData.files));
  bindDropTarget(openFirstFile);
  for (const sample of samples) {
    const onClick = () => confirmDiscard() && openSample(loader, sample);
    $("#samples").append(createSampleButton(loader, sample, onClick));
  }
}

function bindDropTarget(onFiles) {
  const { classList } = document.body;
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  document.ondragover = (event) => {
    event.preventDefault();
    classList.toggle("drop-target", hasFiles(event));
  };
  document.ondragleave = (event) => {
    if (!event.relatedTarget) classList.remove("drop-target");
  };
  document.ondrop = (event) => {
    event.preventDefault();
    classList.remove("drop-target");
    if (hasFiles(event)) return onFiles(event.dataTransfer.files);
    const message = "The dropped item is a link or text. Save the image and drop its file.";
    errorStore.report("drop", new Error(message));
  };
}

function createSampleButton(loader, sample, onClick) {
  const { file, title, credit } = sample;
  const src = SAMPLE_DIRECTORY + file;
  const thumbnail = createElement("img", { src, alt: title, draggable: false });
  const button = createElement("button", { title: `${title}: ${credit}` }, thumbnail);
  button.onclick = onClick;
  loader.subscribe(() => {
    button.ariaPressed = String(findSample(loader.image?.input.files.image) === sample);
  });
  return button;
}
