// The review page. It sends each change to the server and shows what comes back; it computes no result itself.

import { loadCard, loadMeasuredCards, showCardMessage, updateCards } from "./cards.js";
import { enableUploads, replaceContent, startPolling } from "./common.js";
import { chooseFrame } from "./frames.js";
import { fetchJson, initialView, showFailure } from "./study.js";

const RETRY_DELAY_MS = 1000;
const datesForm = document.querySelector("#dates");
const datesProblem = datesForm.querySelector(".problem");
const sendButton = document.querySelector("#send");
let view = initialView;
let unsavedCount = 0;
let lastTask = Promise.resolve();

/** Run `task` after all earlier ones, so that changes are saved, and results shown, in order. */
function enqueue(task) {
  const result = lastTask.then(task);
  lastTask = result.catch(() => {});
  return result;
}

function showStatus(status) {
  view.state = status.state;
  replaceContent(document.querySelector("#state"), status.state_html);
  if (sendButton) sendButton.disabled = !["ready", "changed"].includes(status.state);
}

function showView(newView, editedCardId) {
  view = newView;
  showStatus(view);
  for (const part of ["summary", "details", "files"]) replaceContent(document.getElementById(part), view[`${part}_html`]);
  updateCards(view, editedCardId);
  document.querySelector("#choose-frame").hidden = !view.recordings.length;
  for (const field of datesForm.elements) {
    // A field that differs from its saved value is being typed, or was refused.
    const isEdited = field.value !== field.defaultValue;
    field.defaultValue = view.dates[field.name];
    if (!isEdited) field.value = field.defaultValue;
  }
}

/** Post a change until the server answers, and return the new view. Throws if the server refuses it. */
async function postChange(name, json, reportDelay) {
  for (;;) {
    try {
      const newView = await fetchJson(name, { method: "POST", json });
      showFailure("");
      return newView;
    } catch (error) {
      if (error.status && error.status < 502) throw error;
      reportDelay(`Not saved yet. ${error.message} Trying again.`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));
    }
  }
}

async function enqueueChange(task) {
  const countUnsaved = (step) => document.body.classList.toggle("unsaved", (unsavedCount += step) > 0);
  countUnsaved(1);
  await enqueue(task).finally(() => countUnsaved(-1));
}

document.addEventListener("correctionchange", ({ target, detail: { entry } }) => {
  const { cardId } = target.closest(".slot").dataset;
  enqueueChange(async () => {
    try {
      const corrections = { kind: "monai_fbw corrections", version: 2, images: [entry] };
      showView(await postChange("corrections", corrections, (message) => showCardMessage(cardId, message, true)), cardId);
      showCardMessage(cardId, `Saved. ${view.headline}`);
    } catch (error) {
      showFailure(`Not saved. ${error.message}`);
      await loadCard(cardId);
      showCardMessage(cardId, `Not saved. ${error.message}`, true);
    }
  });
});

datesForm.addEventListener("change", () => {
  const dates = Object.fromEntries(new FormData(datesForm));
  enqueueChange(async () => {
    try {
      const newView = await postChange("dates", dates, (message) => (datesProblem.textContent = message));
      datesProblem.textContent = "";
      for (const field of datesForm.elements) {
        if (field.value === dates[field.name]) field.defaultValue = field.value;
      }
      showView(newView);
    } catch (error) {
      datesProblem.textContent = `Not saved. ${error.message}`;
    }
  });
});

async function selectFrame(card) {
  const choice = await chooseFrame(view.recordings, card);
  if (!choice) return;
  await enqueueChange(async () => {
    try {
      showView(await postChange("frames", choice, showFailure));
    } catch (error) {
      showFailure(`Not saved. ${error.message}`);
      scrollTo(0, 0);
    }
  });
}
document.addEventListener("framerequest", ({ detail: card }) => selectFrame(card));
document.querySelector("#choose-frame").addEventListener("click", () => selectFrame());

sendButton?.addEventListener("click", () =>
  enqueue(async () => {
    if (datesProblem.textContent) throw new Error("Correct the dates first.");
    showStatus(await fetchJson("send", { method: "POST", json: { version: view.version } }));
    showFailure("");
  }).catch((error) => showFailure(`Not sent. ${error.message}`)),
);

document.querySelector("#print").addEventListener("click", async () => {
  await Promise.all([lastTask, loadMeasuredCards()]);
  print();
});
addEventListener("beforeunload", (event) => unsavedCount && event.preventDefault());

function pollStatus() {
  return enqueue(async () => {
    const status = await fetchJson("status");
    const hasResult = !["receiving", "failed"].includes(status.state);
    if (hasResult && (status.version !== view.version || view.state === "receiving")) showView(await fetchJson("view"));
    else showStatus(status);
  });
}

const uploadForm = document.querySelector("#upload");
if (uploadForm) enableUploads(uploadForm, () => enqueue(async () => showView(await fetchJson("view"))));
showView(initialView);
startPolling(pollStatus);
