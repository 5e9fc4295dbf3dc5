// DOM helpers. Strings enter the document only as text nodes, never as markup.

const OBJECT_URL_LIFETIME_MS = 60_000;

export const $ = (selector, root = document) => root.querySelector(selector);

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** Skips an unchanged `text`, which a screen reader would announce again. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function saveBlob(blob, fileName) {
  const href = URL.createObjectURL(blob);
  createElement("a", { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), OBJECT_URL_LIFETIME_MS);
}
