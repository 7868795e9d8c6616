// The worklist: search as you type, live updates and uploads.

import { enableUploads, replaceContent, sendRequest, startPolling } from "./common.js";

const searchField = document.querySelector("#search");

async function updateTable() {
  const query = location.search;
  const html = await (await sendRequest(`/table${query}`)).text();
  if (query === location.search) replaceContent(document.querySelector("#studies"), html);
}

searchField.addEventListener("input", () => {
  history.replaceState(null, "", searchField.value ? `/?${new URLSearchParams({ query: searchField.value })}` : "/");
  updateTable();
});
enableUploads(document.querySelector("#upload"), ({ study_ids: studyIds }) => {
  // An old scan may be listed far below the first page.
  const links = studyIds.map((id, index) => {
    const textContent = studyIds.length > 1 ? `Open study ${index + 1}` : "Open the study";
    return Object.assign(document.createElement("a"), { href: `/studies/${id}`, textContent });
  });
  document.querySelector("#upload [role=status]").prepend(...links.flatMap((link) => [link, ". "]));
  return updateTable();
});
startPolling(updateTable);
