// Entry point: creates the state and binds the controls to it. See docs/playground.md.

import { bindExportPanel } from "./controls/export-panel.js";
import { bindFileInput, fetchSamples, openSample } from "./controls/file-input.js";
import { bindInputPanel } from "./controls/input-panel.js";
import { bindNotifications } from "./controls/notifications.js";
import { bindPageStepper } from "./controls/page-stepper.js";
import { bindSelectionBar } from "./controls/selection-bar.js";
import { bindSettingsPanel } from "./controls/settings-panel.js";
import { bindToolbar } from "./controls/toolbar.js";
import { $ } from "./dom.js";
import { fetchResource } from "./server/http-client.js";
import { AppState } from "./state/app-state.js";
import { errorStore } from "./state/error-store.js";
import { Pane } from "./viewer/pane.js";

async function startApp() {
  const [response, samples] = await Promise.all([fetchResource("methods"), fetchSamples()]);
  const app = new AppState(await response.json());
  const panes = app.panes.map((state) => new Pane(state, app));
  $("#panes").append(...panes.map((pane) => pane.root));
  bindToolbar(app, panes[0]);
  bindFileInput(app, samples);
  bindInputPanel(app);
  bindSettingsPanel(app);
  bindExportPanel(app);
  bindPageStepper(app.loader);
  bindSelectionBar(app);
  openSample(app.loader, samples[0]);
}

bindNotifications();
errorStore.runAndReport("start", startApp);
