// What the pending page and the review page share: the study's address, its state, and the buttons in the footer.

import { sendRequest } from "./common.js";

const { path, view } = document.querySelector("#study").dataset;
export const studyPath = path;
export const initialView = JSON.parse(view);

export function getFrameUrl(fileName, frame) {
  return `${studyPath}/files/${encodeURIComponent(fileName)}/frames/${frame}`;
}

export function showFailure(message) {
  document.querySelector("#failure").textContent = message;
}

export async function fetchJson(name, options) {
  return (await sendRequest(`${studyPath}/${name}`, options)).json();
}

function addAction(button, action) {
  button.addEventListener("click", () =>
    action().catch((error) => {
      showFailure(error.message);
      scrollTo(0, 0);
    }),
  );
}

addAction(document.querySelector("#delete"), async () => {
  if (!confirm("Delete this study with its images and corrections? This cannot be undone.")) return;
  await sendRequest(studyPath, { method: "DELETE" });
  location.assign("/");
});
for (const button of document.querySelectorAll("[data-route]")) {
  addAction(button, async () => {
    await sendRequest(`${studyPath}/measure`, { method: "POST", json: { route: button.dataset.route || null } });
    location.reload();
  });
}
