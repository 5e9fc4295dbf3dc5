// The controls for the active pane's method and smoother, generated from /methods.

import { $ } from "../dom.js";
import { Memo } from "../observable.js";
import { filterByName, PROCESSING_OPTIONS } from "../state/options.js";
import { createOptionFields, renderInlineCode } from "./fields.js";

export function bindSettingsPanel(app) {
  const { methods, smoothers } = app.registry;
  for (const [name, { installed }] of Object.entries(methods)) {
    $("#method").append(new Option(installed ? name : `${name} (not installed)`, name));
  }
  $("#smoother").append(...Object.keys(smoothers).map((name) => new Option(name, name)));
  $("#method").onchange = ({ target }) => {
    app.activePane.settings.selectMethod(target.value);
    app.activePane.applySettings();
  };
  $("#smoother").onchange = ({ target }) => {
    app.activePane.settings.selectSmoother(target.value);
    app.activePane.applySettings();
  };

  // Rebuilding a section interrupts typing, so each is rebuilt only when its own inputs change.
  const memo = new Memo();
  const render = () => {
    const { activePane: pane, loader } = app;
    const { methodOptions, method, smoother, processingOptions } = pane.settings;
    const { markers, depth } = loader.input?.files ?? {};
    const methodInputs = [methodOptions, method, smoother, markers];
    memo.get("method", methodInputs, () => renderMethod(pane, loader.input));
    memo.get("smoother", [pane, smoother], () => renderSmoother(pane));
    memo.get("processing", [processingOptions, depth], () => renderProcessing(pane, depth));
    renderCutOverrides(pane.settings);
  };
  app.subscribeWithPanes(render);
  render();
}

function renderMethod(pane, input) {
  const { settings } = pane;
  const { summary, schema, takes_markers: takesMarkers } = settings.methodEntry;
  $("#method").value = settings.method;
  $("#method-summary").replaceChildren(...renderInlineCode(summary));
  $("#uploads").classList.toggle("takes-markers", takesMarkers);
  // `regions` has its own controls below the image.
  const properties = filterByName(schema.properties, (name) => name !== "regions");
  const onChange = (name, value) => {
    settings.setMethodOption(name, value);
    pane.applySettings();
  };
  const fields = createOptionFields(
    sortCommonOptionsLast(properties, settings.registry.methods),
    settings.methodOptions,
    onChange,
    settings.getMethodDefaults(input),
  );
  $("#method-options").replaceChildren(...fields);
}

function renderSmoother(pane) {
  const { settings } = pane;
  const { summary, schema } = settings.smootherEntry;
  $("#smoother").value = settings.smoother;
  $("#smoother-summary").replaceChildren(...renderInlineCode(summary));
  const fields = createOptionFields(schema.properties, settings.smootherOptions, (name, value) => {
    settings.setSmootherOption(name, value);
    pane.applySettings();
  });
  $("#smoother-options").replaceChildren(...fields);
}

function renderProcessing(pane, depthFile) {
  const { settings } = pane;
  const properties = filterByName(
    settings.registry.routes["/segment"].schema.properties,
    (name) => PROCESSING_OPTIONS.includes(name) && (name !== "depth_weight" || depthFile),
  );
  const fields = createOptionFields(properties, settings.processingOptions, (name, value) => {
    settings.setProcessingOption(name, value);
    pane.applySettings();
  });
  $("#processing-options").replaceChildren(...fields);
}

/** Dims each option of the cut, and resets it to its default, while another overrides it. */
function renderCutOverrides({ cutOptions, methodOptions, methodEntry }) {
  for (const name of cutOptions) {
    const field = $(`#method-options [data-name="${name}"]`);
    if (!field) continue;
    const isOverridden = cutOptions.some((other) => other !== name && other in methodOptions);
    if (isOverridden && !field.classList.contains("overridden")) {
      for (const input of field.querySelectorAll("input")) input.value = methodEntry.defaults[name];
    }
    field.classList.toggle("overridden", isOverridden);
  }
}

function sortCommonOptionsLast(properties, methods) {
  const isCommon = ([name]) => Object.values(methods).every(({ defaults }) => name in defaults);
  return Object.fromEntries(Object.entries(properties).sort((a, b) => isCommon(a) - isCommon(b)));
}
