// What the worklist and the review page share: requests, messages, polling and uploads.

const POLL_INTERVAL_MS = 2000;
const OFFLINE_MESSAGE = "The server does not answer.";

/** Send a request and return its response. Throws an Error whose message a person can read, and its `status`. */
export async function sendRequest(url, { method = "GET", json, body } = {}) {
  const options = json === undefined ? { body } : { body: JSON.stringify(json), headers: { "Content-Type": "application/json" } };
  const response = await fetch(url, { method, ...options }).catch(() => {
    throw new Error(OFFLINE_MESSAGE);
  });
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

/** Call `update` again and again while the page is visible, and show in #connection why it fails. */
export function startPolling(update) {
  setTimeout(async () => {
    try {
      if (!document.hidden) await update();
      document.querySelector("#connection").textContent = "";
    } catch (error) {
      document.querySelector("#connection").textContent = error.message;
    }
    startPolling(update);
  }, POLL_INTERVAL_MS);
}

const renderedHtml = new WeakMap();

/** Replace the content of `element` with HTML from the server. Keyboard focus stays on the element with the same id. */
export function replaceContent(element, html) {
  if (renderedHtml.get(element) === html) return;
  renderedHtml.set(element, html);
  const focusedId = element.contains(document.activeElement) && document.activeElement.id;
  element.innerHTML = html;
  if (focusedId) document.getElementById(focusedId)?.focus({ preventScroll: true });
}

/** Upload what is dropped on the page or chosen in `form`, then call `handleResult` with the server's reply. */
export function enableUploads(form, handleResult) {
  const status = form.querySelector("[role=status]");
  const problemList = form.querySelector("ul");

  async function uploadFiles(namedFiles) {
    if (!namedFiles.length) return;
    problemList.replaceChildren();
    try {
      const limits = JSON.parse(form.dataset.limits);
      if (namedFiles.length > limits.file_count) throw new Error(`That is over ${limits.file_count} files. Upload them as a ZIP.`);
      if (namedFiles.reduce((sum, [, file]) => sum + file.size, 0) > limits.megabytes * 1e6) {
        throw new Error(`That is over the limit of ${limits.megabytes} MB. Upload it in parts.`);
      }
      const body = new FormData();
      for (const [name, file] of namedFiles) body.append("files", file, name);
      status.textContent = `Uploading ${formatCount(namedFiles.length, "file", "files")}…`;
      const result = await (await sendRequest(form.action, { method: "POST", body })).json();
      status.textContent = `Added to ${formatCount(result.study_ids.length, "study", "studies")}.`;
      if (!result.study_ids.length) status.textContent = "Nothing was added.";
      if (result.problems.length) status.append(` Skipped ${formatCount(result.problems.length, "file", "files")}:`);
      problemList.append(...result.problems.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
      await handleResult(result);
    } catch (error) {
      status.textContent = error.message;
    }
  }

  form.addEventListener("change", async ({ target }) => {
    await uploadFiles([...target.files].map((file) => [file.webkitRelativePath || file.name, file]));
    target.value = "";
  });
  document.addEventListener("dragover", (event) => {
    event.preventDefault();
    form.classList.add("dragging");
  });
  document.addEventListener("dragleave", () => form.classList.remove("dragging"));
  document.addEventListener("drop", async (event) => {
    event.preventDefault();
    form.classList.remove("dragging");
    // The items are valid only until this handler first awaits.
    const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
    const lists = items.map((item) => {
      const entry = item.webkitGetAsEntry();
      return entry?.isDirectory ? listFiles(entry) : [[item.getAsFile().name, item.getAsFile()]];
    });
    await uploadFiles((await Promise.all(lists)).flat());
  });
}

/** Return [relative path, File] for each file under a dropped entry. */
async function listFiles(entry) {
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((resolve, reject) => entry.file(resolve, reject))]];
  const reader = entry.createReader();
  const namedFiles = [];
  // A directory is read in batches, until an empty one.
  for (let batch; (batch = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; ) {
    namedFiles.push(...(await Promise.all(batch.map(listFiles))).flat());
  }
  return namedFiles;
}

function formatCount(count, singular, plural) {
  return `${count} ${count === 1 ? singular : plural}`;
}
