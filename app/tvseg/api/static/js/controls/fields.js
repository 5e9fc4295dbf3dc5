// Form fields generated from the JSON Schemas of options.

import { createElement } from "../dom.js";

/** A slider ends at this multiple of the default. Its number input accepts any value. */
const SLIDER_MAX_FACTOR = 10;

/** Where a slider ends if the default equals the minimum, and so indicates no scale. */
const FALLBACK_SLIDER_MAX = { integer: 500, number: 50 };
const SLIDER_STEP_COUNT = 200;

const CONTROL_FACTORIES = {
  boolean: createCheckbox,
  string: createTextInput,
  integer: createNumberInputs,
  number: createNumberInputs,
};

let nextFieldId = 0;

/**
 * Returns one field for each schema in `properties`, initialised from `values`.
 *
 * `onChange(name, value)` receives undefined for an emptied field. `defaults` overrides the
 * defaults of the schemas.
 */
export function createOptionFields(properties, values, onChange, defaults = {}) {
  return Object.entries(properties).map(([name, nullableSchema]) => {
    const nonNullSchema = nullableSchema.anyOf?.find(({ type }) => type !== "null");
    const schema = { ...nullableSchema, ...nonNullSchema };
    const defaultValue = defaults[name] ?? schema.default ?? null;
    const createControls = schema.enum ? createSelect : CONTROL_FACTORIES[schema.type];
    const controls = createControls({
      schema,
      defaultValue,
      value: values[name] ?? defaultValue,
      onChange: (value) => onChange(name, value),
    });
    return createField(name, schema.description, ...controls);
  });
}

/** Lays out `controls` with a label and a description, which refer to the last control. */
export function createField(name, description, ...controls) {
  const id = `field-${nextFieldId++}`;
  const labelText = name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");
  const label = createElement("label", { htmlFor: id }, labelText);
  const help = createElement("p", { id: `${id}-help`, className: "muted" });
  help.append(...renderInlineCode(description));
  controls.at(-1).id = id;
  controls.at(-1).setAttribute("aria-describedby", help.id);
  const field = createElement("div", { className: "field" }, label, ...controls, help);
  field.dataset.name = name;
  return field;
}

/** Returns the nodes of `text`, with each span between backticks as a <code> element. */
export function renderInlineCode(text) {
  return text.split("`").map((part, index) => (index % 2 ? createElement("code", {}, part) : part));
}

function createSelect({ schema, defaultValue, value, onChange }) {
  const options = schema.enum.map((choice) => new Option(choice, choice));
  if (defaultValue === null) options.unshift(new Option("auto", ""));
  const select = createElement("select", {}, ...options);
  select.value = value ?? "";
  select.onchange = () => onChange(select.value || undefined);
  return [select];
}

function createCheckbox({ value, onChange }) {
  const input = createElement("input", { type: "checkbox", checked: value });
  input.onchange = () => onChange(input.checked);
  return [input];
}

function createTextInput({ defaultValue, value, onChange }) {
  const input = createElement("input", { type: "text", value: value ?? "" });
  input.placeholder = defaultValue ?? "";
  input.onchange = () => onChange(input.value || undefined);
  return [input];
}

/** The server validates the range, and its error names the limits. */
function createNumberInputs({ schema, defaultValue, value, onChange }) {
  const step = schema.type === "integer" ? 1 : "any";
  const input = createElement("input", { type: "number", step, value: value ?? "" });
  input.placeholder = defaultValue ?? "auto";
  const slider = createSlider(schema, defaultValue, value);
  input.onchange = () => {
    // Unparsable text has the value "", which would otherwise select the default.
    if (input.validity.badInput) return input.reportValidity();
    if (slider) slider.value = input.value || defaultValue;
    onChange(input.value === "" ? undefined : input.valueAsNumber);
  };
  if (!slider) return [input];
  slider.oninput = () => (input.value = slider.value);
  slider.onchange = input.onchange;
  return [slider, input];
}

/** Returns null if `schema` has no default or no upper limit. */
function createSlider(schema, defaultValue, value) {
  const limit = schema.maximum ?? schema.exclusiveMaximum;
  if ((schema.default ?? null) === null || limit === undefined) return null;
  const scaledMax =
    schema.default === schema.minimum
      ? FALLBACK_SLIDER_MAX[schema.type]
      : SLIDER_MAX_FACTOR * Math.max(schema.default, defaultValue);
  const max = Math.min(limit, scaledMax);
  const minStep = schema.type === "integer" ? 1 : 0;
  const step = Math.max(minStep, 10 ** Math.round(Math.log10(max / SLIDER_STEP_COUNT)));
  const min = +(Math.ceil((schema.minimum ?? step) / step) * step).toPrecision(6);
  // Keyboards and screen readers use the adjacent number input.
  const pointerOnly = { tabIndex: -1, ariaHidden: "true" };
  return createElement("input", { type: "range", min, max, step, value, ...pointerOnly });
}
