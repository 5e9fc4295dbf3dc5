// The view, wipe, compare and zoom controls, and the selector of the active pane.

import { $ } from "../dom.js";
import { ZOOM_STEP } from "../state/camera.js";

/** The zoom buttons zoom about the centre of `pane`. All panes share the camera. */
export function bindToolbar(app, pane) {
  $("#views").onchange = ({ target }) => app.update({ view: target.value });
  $("#wipe").onchange = ({ target }) => app.update({ wipeEnabled: target.checked });
  $("#compare").onchange = ({ target }) => app.setComparing(target.checked);
  $("#active-pane").onchange = ({ target }) => app.update({ activePane: app.panes[target.value] });
  $("#zoom-in").onclick = () => pane.panAndZoom(pane.centre, pane.centre, ZOOM_STEP);
  $("#zoom-out").onclick = () => pane.panAndZoom(pane.centre, pane.centre, 1 / ZOOM_STEP);
  $("#fit").onclick = () => app.image && app.camera.zoomToFit();

  const render = () => {
    $("#active-pane").hidden = !app.comparing;
    $(`#active-pane [value="${app.panes.indexOf(app.activePane)}"]`).checked = true;
    // Overwrite the form state that a browser restores after a reload.
    $(`#views [value="${app.view}"]`).checked = true;
    $("#wipe").checked = app.wipeEnabled;
    $("#compare").checked = app.comparing;
  };
  app.subscribe(render);
  render();
}
