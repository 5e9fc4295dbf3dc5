// Steps through the pages of a stack.

import { $, setText } from "../dom.js";

export function bindPageStepper(loader) {
  $("#previous-page").onclick = () => loader.stepPage(-1);
  $("#next-page").onclick = () => loader.stepPage(1);
  loader.subscribe(() => {
    const pageCount = loader.image?.pageCount ?? 1;
    $("#page-stepper").hidden = pageCount === 1;
    $("#previous-page").disabled = loader.page <= 1;
    $("#next-page").disabled = loader.page >= pageCount;
    setText($("#page-position"), `${loader.page} / ${pageCount}`);
    const field = $('#read-options [data-name="page"] [type="number"]');
    if (field && field !== document.activeElement) field.value = loader.page;
  });
}
