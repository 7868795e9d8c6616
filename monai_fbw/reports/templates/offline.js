// Saves the changes of a report that was opened as a file, for `fbw --corrections`.
const savePanel = document.getElementById("corrections");
const editors = [...document.querySelectorAll("[data-editor]")].map((card) => new ImageEditor(card));
// An editor whose change is in a saved file stays in every later one, so that an Undo withdraws the change.
const savedEditors = new Set();
let savedContent = serializeCorrections();
let savedTime = 0;

function serializeCorrections() {
  const previous = JSON.parse(savePanel.dataset.saved);
  const entries = editors.filter((editor) => editor.isChanged || savedEditors.has(editor)).map(({ entry }) => entry);
  return JSON.stringify({ ...previous, images: [...previous.images, ...entries] }, null, 1);
}

function renderSaveState() {
  const changedCount = editors.filter((editor) => editor.isChanged).length;
  const isSaved = serializeCorrections() === savedContent;
  document.body.classList.toggle("edited", changedCount > 0);
  savePanel.hidden = isSaved && !savedEditors.size;
  const changes = changedCount ? `${changedCount} ${changedCount === 1 ? "image" : "images"} changed.` : "Changes undone.";
  document.getElementById("save-status").textContent = isSaved ? "Saved." : changes;
  document.getElementById("unsaved-hint").hidden = isSaved;
  document.getElementById("saved-hint").hidden = !isSaved;
  for (const editor of editors) editor.findElement(".save").hidden = isSaved || !editor.isChanged;
}

function saveCorrections() {
  for (const editor of editors) if (editor.isChanged) savedEditors.add(editor);
  savedContent = serializeCorrections();
  // Each download has a name of its own, so that the browser does not rename it and the hint is true.
  savedTime = Math.max(Date.now(), savedTime + 1000);
  const localTime = new Date(savedTime - new Date().getTimezoneOffset() * 60000).toISOString().slice(0, 19);
  const download = `corrections-${localTime.replaceAll(/[-:]/g, "").replace("T", "-")}.json`;
  const href = URL.createObjectURL(new Blob([savedContent], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download }).click();
  document.getElementById("saved-name").textContent = download;
  renderSaveState();
  savePanel.scrollIntoView({ block: "nearest" });
}

for (const editor of editors) {
  const properties = { type: "button", className: "save primary", textContent: "Save", hidden: true };
  editor.findElement(".enlarge").before(Object.assign(document.createElement("button"), properties));
}
for (const button of document.querySelectorAll("#save, .save")) button.addEventListener("click", saveCorrections);
document.addEventListener("correctionchange", renderSaveState);
document.querySelector(".hint").hidden = false;
addEventListener("beforeunload", (event) => serializeCorrections() !== savedContent && event.preventDefault());
