// Helpers for objects that are keyed by option name.

/** The route options that belong to a pane's settings. The others select the pixels to read. */
export const PROCESSING_OPTIONS = ["max_side", "depth_weight"];

/** Sets `options[name]`, or deletes it if `value` is undefined, so that the default applies. */
export function setOption(options, name, value) {
  if (value === undefined) delete options[name];
  else options[name] = value;
}

export const filterByName = (options, predicate) =>
  Object.fromEntries(Object.entries(options).filter(([name]) => predicate(name)));
