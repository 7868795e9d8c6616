// The image cards of the review page. Each is fetched when it comes near the screen, and edited by `ImageEditor`.

import { replaceContent, sendRequest } from "./common.js";
import { getFrameUrl, studyPath } from "./study.js";

const measuredCards = document.querySelector("#measured-cards");
const otherCards = document.querySelector("#other-cards");
/** By card id: { element, card }, where `card` is the server's latest description. */
const slots = new Map();
let recordings = [];

const observer = new IntersectionObserver(
  (entries) => entries.filter((entry) => entry.isIntersecting).forEach(({ target }) => loadCard(target.dataset.cardId)),
  { rootMargin: "1500px" },
);

/** Replace a card with the one that the server has now. */
export async function loadCard(cardId) {
  const slot = slots.get(cardId);
  if (!slot) return;
  observer.unobserve(slot.element);
  try {
    slot.element.innerHTML = await (await sendRequest(`${studyPath}/cards/${cardId}`)).text();
  } catch (error) {
    slot.element.textContent = error.message;
    slot.element.append(createButton("Try again", () => loadCard(cardId)));
    return;
  }
  new ImageEditor(slot.element.querySelector("figure"));
  slot.element.querySelector("figcaption").append(Object.assign(document.createElement("p"), { className: "saving" }));
  // The card hides burnt-in text, which may say which twin the image shows.
  const link = { href: getFrameUrl(slot.card.file_name, slot.card.frame), target: "_blank", textContent: "Original image" };
  slot.element.querySelector(".fetus").after(Object.assign(document.createElement("a"), link));
  if (recordings.some((recording) => recording.file_name === slot.card.file_name)) {
    const requestFrame = () => slot.element.dispatchEvent(new CustomEvent("framerequest", { bubbles: true, detail: slot.card }));
    slot.element.querySelector(".enlarge").before(createButton("Other frame", requestFrame));
  }
}

/** Fetch the measured cards that have not been on the screen yet. */
export function loadMeasuredCards() {
  const emptySlots = [...measuredCards.children].filter((element) => !element.hasChildNodes());
  return Promise.all(emptySlots.map((element) => loadCard(element.dataset.cardId)));
}

/** Show the cards of `view`. A card keeps its position, and that of `editedCardId` keeps its editor too. */
export function updateCards(view, editedCardId) {
  recordings = view.recordings;
  for (const [cardId, { element }] of slots) {
    if (!view.cards.some((card) => card.id === cardId) && slots.delete(cardId)) element.remove();
  }
  let previousElement = null;
  for (const card of view.cards) {
    const slot = slots.get(card.id) ?? createSlot(card, previousElement);
    const isOutdated = slot.card.revision !== card.revision && card.id !== editedCardId;
    slot.card = card;
    if (slot.element.parentNode === measuredCards) previousElement = slot.element;
    const resultElement = slot.element.querySelector("[data-result]");
    if (!resultElement) continue;
    if (isOutdated) loadCard(card.id);
    else replaceContent(resultElement, parseElement(card.result_html).innerHTML);
  }
  const details = otherCards.closest("details");
  details.hidden = !otherCards.children.length;
  details.open ||= !measuredCards.children.length;
  details.querySelector("summary span").textContent = otherCards.children.length;
}

/** Show `message` on one card, and clear the others, whose EFW it outdates. */
export function showCardMessage(cardId, message, isProblem = false) {
  for (const element of document.querySelectorAll(".saving:not(.problem)")) element.textContent = "";
  const element = slots.get(cardId)?.element.querySelector(".saving");
  if (element) Object.assign(element, { textContent: message, className: isProblem ? "saving problem" : "saving" });
}

function createSlot(card, previousElement) {
  const element = Object.assign(document.createElement("div"), { className: "slot" });
  element.dataset.cardId = card.id;
  if (!card.is_prominent) otherCards.append(element);
  else if (previousElement) previousElement.after(element);
  else measuredCards.prepend(element);
  slots.set(card.id, { element, card });
  observer.observe(element);
  return slots.get(card.id);
}

function createButton(textContent, onclick) {
  return Object.assign(document.createElement("button"), { type: "button", textContent, onclick });
}

function parseElement(html) {
  return Object.assign(document.createElement("template"), { innerHTML: html }).content.firstElementChild;
}
