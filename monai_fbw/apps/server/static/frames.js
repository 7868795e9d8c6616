// The dialog that steps through the frames of a cine or sweep.

import { getFrameUrl } from "./study.js";

const dialog = document.querySelector("#frames");
const image = dialog.querySelector("img");
const fields = dialog.querySelector("form").elements;
let recordings = [];

// One frame loads at a time, so that dragging the slider does not queue a request for each.
function showFrame() {
  const { file_name: fileName, frame_count: frameCount } = recordings[fields.recording.selectedIndex];
  fields.frame.max = frameCount - 1;
  fields.position.value = `frame ${fields.frame.value}`;
  const url = getFrameUrl(fileName, fields.frame.value);
  if (image.complete && image.getAttribute("src") !== url) image.src = url;
}

for (const type of ["load", "error"]) image.addEventListener(type, showFrame);
for (const field of [fields.frame, fields.recording]) field.addEventListener("input", showFrame);
for (const [button, step] of [[fields.previous, -1], [fields.next, 1]]) {
  button.addEventListener("click", () => {
    fields.frame.stepUp(step);
    showFrame();
  });
}

/** Open the dialog at the frame of `card`, if given. Resolves to { file_name, frame, plane }, or null if cancelled. */
export async function chooseFrame(availableRecordings, card) {
  recordings = availableRecordings;
  fields.recording.replaceChildren(...recordings.map(({ label, file_name: fileName }) => new Option(label, fileName)));
  if (card) fields.recording.value = card.file_name;
  if ([...fields.plane.options].some(({ value }) => value === card?.plane)) fields.plane.value = card.plane;
  fields.frame.max = recordings[fields.recording.selectedIndex].frame_count - 1;
  fields.frame.value = card?.frame ?? 0;
  showFrame();
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));
  if (dialog.returnValue !== "select") return null;
  return { file_name: fields.recording.value, frame: fields.frame.valueAsNumber, plane: fields.plane.value };
}
