// The page of a study that has no result yet. It reloads when the state changes.

import { startPolling } from "./common.js";
import { fetchJson, initialView } from "./study.js";

document.querySelector("#state").innerHTML = initialView.state_html;
startPolling(async () => {
  if ((await fetchJson("status")).state !== initialView.state) location.reload();
});
