// The editor of one image card. It maintains the card's entry of a corrections file, and dispatches a bubbling
// "correctionchange" event with { entry, editor } after each complete change. It saves nothing and computes no EFW.
// Points are in the pixels of the original frame.
"use strict";

const ARROW_DIRECTIONS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const CORRECTION_KEYS = ["plane", "calipers_px", "scale", "left_out", "fetus", "selected"];

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const computeDistance = ([a, b], [sx, sy] = [1, 1]) => Math.hypot((b[0] - a[0]) * sx, (b[1] - a[1]) * sy);
const parseDecimal = (text) => Number(text.trim().replace(",", ".") || NaN);
const serializeChanges = (entry) => JSON.stringify(CORRECTION_KEYS.map((key) => entry[key] || null));

function createSvgElement(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children);
  return element;
}

// The SVG path of the ellipse whose axes lie nearest to two calipers and have their lengths.
function buildEllipsePath(...calipers) {
  const [first, second] = calipers.map(([a, b]) => Math.atan2(b[1] - a[1], b[0] - a[0]));
  const angle = first + Math.atan(Math.tan(second - first - Math.PI / 2)) / 2;
  const axes = [[Math.cos(angle), Math.sin(angle)], [-Math.sin(angle), Math.cos(angle)]];
  const centre = calipers.map(([a, b], i) => ((a[0] + b[0]) * axes[i][0] + (a[1] + b[1]) * axes[i][1]) / 2);
  const radii = calipers.map((caliper) => computeDistance(caliper) / 2);
  const getVertex = (side) => [0, 1].map((k) => (centre[0] + side * radii[0]) * axes[0][k] + centre[1] * axes[1][k]);
  const arc = `A${radii} ${(angle * 180) / Math.PI} 0 1`;
  return `M${getVertex(1)}${arc} ${getVertex(-1)}${arc} ${getVertex(1)}`;
}

// A finger moves only the handle that it tapped, and only once, so that a swipe across the image always scrolls.
function disarmHandles() {
  for (const handle of document.querySelectorAll(".end.armed")) handle.classList.remove("armed");
}
addEventListener("scroll", disarmHandles, { capture: true, passive: true });
addEventListener("pointerdown", ({ target }) => target.closest?.(".end.armed") || disarmHandles());
// After the wheel has scrolled the page, the arrow keys scroll it too.
addEventListener("wheel", () => document.activeElement?.matches(".end") && document.activeElement.blur(), { passive: true });

class ImageEditor {
  constructor(card, { canAssignFetus = true } = {}) {
    this.card = card;
    this.data = JSON.parse(card.dataset.editor);
    this.entry = structuredClone(this.data.entry);
    this.committedChanges = serializeChanges(this.entry);
    // The points that are being placed: { names, points, cursor, complete(pairs) }.
    this.placement = null;
    // The two clicked ends of a ruler, which set the scale once a distance is typed.
    this.rulerPoints = null;
    this.svg = this.findElement("svg");
    this.automaticTicks = this.findElement(".ticks").getAttribute("d");
    this.findElement(".fetus").hidden = !canAssignFetus;
    this.findElement(".tools").hidden = false;
    this.addControlListeners();
    this.render();
  }

  get isChanged() {
    return serializeChanges(this.entry) !== serializeChanges(this.data.entry);
  }

  get plane() {
    return this.entry.plane ?? this.data.automatic.plane;
  }

  get calipers() {
    const { automatic, current } = this.data;
    const base = this.entry.calipers_px && this.plane === current.plane ? current : automatic;
    return { ...(this.plane === base.plane ? base.calipers_px : {}), ...this.entry.calipers_px };
  }

  get mmPerPx() {
    const { scale } = this.entry;
    if (!scale?.points_px) return scale?.mm_per_px ?? this.data.automatic.mm_per_px;
    const widthMm = scale.mm / computeDistance(scale.points_px, [1, this.data.aspect]);
    return [widthMm, widthMm * this.data.aspect];
  }

  findElement(selector) {
    return this.card.querySelector(selector);
  }

  addControlListeners() {
    const listen = (selector, type, listener) => this.findElement(selector).addEventListener(type, listener);
    listen(".leave-out", "change", ({ target }) => this.commitChanges({ left_out: target.checked }));
    listen(".fetus select", "change", ({ target }) => this.commitChanges({ fetus: target.value }));
    listen(".undo", "click", () => this.restoreChanges(this.data.entry));
    listen(".withdraw", "click", () => this.restoreChanges({}));
    listen(".enlarge", "click", () => this.toggleSize());
    listen(".plane", "change", ({ target }) => this.startCalipers(target.value));
    listen(".place-calipers", "click", (event) => {
      this.startCalipers(this.findElement(".plane").value);
      this.focusPlacement(event);
    });
    listen(".accept-calipers", "click", () => this.commitChanges({ plane: this.plane, calipers_px: this.calipers }));
    listen(".set-scale", "click", (event) => {
      this.startRuler();
      this.focusPlacement(event);
    });
    listen(".distance input", "change", () => this.commitRuler());
    listen(".spacing input", "change", ({ target }) => this.commitSpacing(target.value));
    listen("svg", "click", (event) => this.placement && this.placePoint(this.toFramePoint(event)));
    this.card.addEventListener("keydown", ({ key }) => {
      if (key !== "Escape" || !this.placement) return;
      this.placement = null;
      this.render();
    });
  }

  // Merges `changes` into the entry; a falsy value removes its key.
  commitChanges(changes = {}, message = "") {
    for (const [key, value] of Object.entries(changes)) {
      if (value) this.entry[key] = structuredClone(value);
      else delete this.entry[key];
    }
    const isNew = serializeChanges(this.entry) !== this.committedChanges;
    if (isNew) {
      this.committedChanges = serializeChanges(this.entry);
      // The time must exceed the previous one even if another computer's clock set that.
      const previousTime = Date.parse(this.entry.modified ?? "") || 0;
      this.entry.modified = new Date(Math.max(Date.now(), previousTime + 1)).toISOString();
    }
    this.render(message);
    if (!isNew) return;
    const detail = { entry: structuredClone(this.entry), editor: this };
    this.card.dispatchEvent(new CustomEvent("correctionchange", { bubbles: true, detail }));
  }

  restoreChanges(entry) {
    this.placement = this.rulerPoints = null;
    this.commitChanges(Object.fromEntries(CORRECTION_KEYS.map((key) => [key, entry[key]])));
  }

  toggleSize() {
    this.findElement(".enlarge").textContent = this.card.classList.toggle("large") ? "Shrink" : "Enlarge";
    this.card.scrollIntoView({ block: "nearest" });
  }

  startPlacement(names, complete, plane = null) {
    const [left, top, right, bottom] = this.data.box;
    this.placement = { names, complete, plane, points: [], cursor: [(left + right) / 2, (top + bottom) / 2] };
    this.render();
  }

  // A button that the keyboard activates has a click count of 0.
  focusPlacement({ detail: clickCount }) {
    if (!this.placement) return;
    this.svg.scrollIntoView({ block: "nearest" });
    if (clickCount === 0) this.findElement(".cursor .end").focus();
  }

  startCalipers(plane) {
    const names = this.data.caliper_names[plane];
    if (!names) return this.render("Choose the plane first.");
    const complete = (pairs) =>
      this.commitChanges({ plane, calipers_px: Object.fromEntries(names.map((name, i) => [name, pairs[i]])) });
    this.startPlacement(names, complete, plane);
  }

  startRuler() {
    this.rulerPoints = null;
    this.startPlacement(["ruler"], ([points]) => {
      this.rulerPoints = points;
      this.findElement(".distance input").value = "";
      this.render("Type the distance between the two points.");
      this.findElement(".distance input").focus();
    });
  }

  placePoint(point) {
    const { names, points, complete } = this.placement;
    const minDistance = names[0] === "ruler" ? this.data.limits.ruler_px : this.data.limits.caliper_px;
    this.placement.cursor = point = this.clampPoint(point);
    if (points.length % 2 && computeDistance([points.at(-1), point]) < minDistance) {
      return this.render("That is too close to the first point. Choose one further away.");
    }
    points.push(point);
    if (points.length < 2 * names.length) return this.render();
    const hadFocus = this.svg.contains(document.activeElement);
    this.placement = null;
    complete(names.map((_, i) => points.slice(2 * i, 2 * i + 2)));
    if (hadFocus && !this.rulerPoints) this.findElement(".place-calipers").focus();
  }

  isPlausibleSpacing(mmPerPx) {
    const [low, high] = this.data.limits.mm_per_px;
    return mmPerPx >= low && mmPerPx <= high;
  }

  commitRuler() {
    const mm = parseDecimal(this.findElement(".distance input").value);
    const distancePx = computeDistance(this.rulerPoints);
    if (distancePx < this.data.limits.ruler_px) return this.render("Choose two ticks that are further apart.");
    if (!mm) return this.render("Type the distance between the two points.");
    if (!this.isPlausibleSpacing(mm / distancePx)) return this.render("No scan has that scale. Is the distance in millimetres?");
    this.commitChanges({ scale: { points_px: this.rulerPoints, mm } });
  }

  commitSpacing(text) {
    const [x, y = x] = text.toLowerCase().split("x").map(parseDecimal);
    if (!text.trim()) return this.commitChanges({ scale: null });
    if (![x, y].every((value) => this.isPlausibleSpacing(value))) return this.render("No scan has that scale. Type a value such as 0.25.");
    this.commitChanges({ scale: { mm_per_px: [x, y] } });
  }

  moveCaliperEnd(name, endIndex, point) {
    const ends = this.calipers[name].with(endIndex, point);
    if (computeDistance(ends) < this.data.limits.caliper_px) return;
    // The entry holds every caliper that the person saw, so that it does not depend on the network's weights.
    Object.assign(this.entry, { calipers_px: { ...this.calipers, [name]: ends }, plane: this.plane });
  }

  toViewPoint([x, y]) {
    const [left, top] = this.data.box;
    return [x + 0.5 - left, (y + 0.5 - top) * this.data.aspect];
  }

  toFramePoint({ clientX, clientY }, screenToView = this.svg.getScreenCTM().inverse()) {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(screenToView);
    const [left, top] = this.data.box;
    return [x - 0.5 + left, y / this.data.aspect - 0.5 + top];
  }

  clampPoint([x, y]) {
    const [left, top, right, bottom] = this.data.box;
    return [clamp(x, left, right - 1), clamp(y, top, bottom - 1)].map((value) => Math.round(value * 100) / 100);
  }

  // Makes a handle follow a mouse, an armed finger or the arrow keys. `commit` is called when a move is complete.
  addHandleListeners(handle, getPoint, setPoint, commit) {
    let drag = null;
    let pointerType = "mouse";
    const moveTo = (point) => {
      setPoint(this.clampPoint(point));
      this.render();
    };
    const isArmed = () => handle.classList.contains("armed");
    handle.addEventListener("touchstart", (event) => isArmed() && event.preventDefault(), { passive: false });
    // A handle with the focus would take the arrow keys from a person who wants to scroll.
    handle.addEventListener("mousedown", (event) => event.preventDefault());
    handle.addEventListener("click", () => pointerType !== "mouse" && !this.placement && handle.classList.add("armed"));
    handle.addEventListener("pointerdown", (event) => {
      pointerType = event.pointerType;
      if (event.button !== 0 || this.placement || (pointerType !== "mouse" && !isArmed())) return;
      handle.setPointerCapture(event.pointerId);
      // The matrix is fixed for the whole drag, so that scrolling during it moves nothing.
      const matrix = this.svg.getScreenCTM().inverse();
      drag = { matrix, start: this.toFramePoint(event, matrix), origin: getPoint(), entry: structuredClone(this.entry) };
    });
    handle.addEventListener("pointermove", (event) => {
      if (!drag) return;
      const pointer = this.toFramePoint(event, drag.matrix);
      if (computeDistance([pointer, drag.start]) === 0) return;
      moveTo(pointer.map((value, axis) => drag.origin[axis] + value - drag.start[axis]));
    });
    handle.addEventListener("pointercancel", () => {
      if (!drag) return;
      setPoint(drag.origin);
      this.entry = drag.entry;
    });
    handle.addEventListener("lostpointercapture", () => {
      if (!drag) return;
      drag = null;
      disarmHandles();
      commit();
    });
    handle.addEventListener("keydown", (event) => {
      const direction = ARROW_DIRECTIONS[event.key];
      if (!direction) return;
      event.preventDefault();
      moveTo(getPoint().map((value, axis) => value + direction[axis] * (event.shiftKey ? 10 : 1)));
    });
    handle.addEventListener("keyup", ({ key }) => ARROW_DIRECTIONS[key] && commit());
    handle.addEventListener("blur", commit);
  }

  createHandle(label) {
    const { width, height } = this.svg.viewBox.baseVal;
    const arm = Math.max(width, (height * 4) / 3) / 60;
    return createSvgElement(
      "g",
      { class: "end", ...(label && { tabindex: 0, role: "button", "aria-label": label }) },
      createSvgElement("path", { class: "hit-area", d: "M0 0h0" }),
      createSvgElement("path", { class: "cross", d: `M${-arm} 0H${arm}M0 ${-arm}V${arm}` }),
    );
  }

  // Creates the SVG group for a key of `getMarkers`.
  createMarker(key) {
    const [kind, name = kind] = key.split(" ");
    const group = createSvgElement("g", { class: key }, createSvgElement("path", { class: "span" }));
    if (kind === "caliper") group.dataset.caliper = name;
    if (kind === "cursor") {
      const handle = this.createHandle("Cursor. Move it with the arrow keys, and press Enter to place a point.");
      this.addHandleListeners(handle, () => this.placement.cursor, (point) => (this.placement.cursor = point), () => {});
      handle.addEventListener("keydown", ({ key }) => key === "Enter" && this.placePoint(this.placement.cursor));
      group.append(handle);
      return group;
    }
    for (const index of [0, 1]) {
      const handle = this.createHandle(kind !== "draft" && `${name.toUpperCase()}, end ${index + 1}. Move it with the arrow keys.`);
      if (kind === "caliper") {
        const commit = () => serializeChanges(this.entry) !== this.committedChanges && this.commitChanges();
        this.addHandleListeners(handle, () => this.calipers[name][index], (point) => this.moveCaliperEnd(name, index, point), commit);
      } else if (kind === "ruler") {
        const commit = () => this.rulerPoints && this.commitRuler();
        this.addHandleListeners(handle, () => this.rulerPoints[index], (point) => (this.rulerPoints[index] = point), commit);
      }
      group.append(handle);
    }
    return group;
  }

  // The points to draw, by the class of their SVG group.
  getMarkers() {
    const markers = new Map();
    const { names = [], points = [], cursor, plane } = this.placement ?? {};
    if (!plane) for (const [name, ends] of Object.entries(this.calipers)) markers.set(`caliper ${name}`, ends);
    if (this.rulerPoints) markers.set("ruler", this.rulerPoints);
    names.forEach((name, i) => markers.set(`draft ${name}`, points.slice(2 * i, 2 * i + 2)));
    if (cursor) markers.set("cursor", [cursor]);
    return markers;
  }

  renderMarkers() {
    if (!this.groups) for (const staticGroup of this.svg.querySelectorAll(".caliper")) staticGroup.remove();
    this.groups ??= new Map();
    const markers = this.getMarkers();
    for (const [key, group] of [...this.groups]) {
      if (!markers.has(key) && this.groups.delete(key)) group.remove();
    }
    for (const [key, framePoints] of markers) {
      if (!this.groups.has(key)) this.groups.set(key, this.svg.appendChild(this.createMarker(key)));
      const points = framePoints.map((point) => this.toViewPoint(point));
      this.groups.get(key).querySelector(".span").setAttribute("d", points.length > 1 ? `M${points.join("L")}` : "");
      this.groups.get(key).querySelectorAll(".end").forEach((handle, index) => {
        handle.toggleAttribute("hidden", !points[index]);
        if (points[index]) handle.setAttribute("transform", `translate(${points[index]})`);
      });
    }
    const calipers = Object.values(this.placement?.plane ? {} : this.calipers).map((ends) => ends.map((end) => this.toViewPoint(end)));
    const outline = calipers.length === 2 ? buildEllipsePath(...calipers) : calipers.map((ends) => `M${ends.join("L")}`).join("");
    this.findElement(".outline").setAttribute("d", outline);
    const hasOriginalScale = JSON.stringify(this.entry.scale) === JSON.stringify(this.data.entry.scale);
    this.findElement(".ticks").setAttribute("d", hasOriginalScale && !this.rulerPoints ? this.automaticTicks : "");
  }

  describeState() {
    if (this.placement) {
      const { names, points } = this.placement;
      const name = names[Math.floor(points.length / 2)];
      const ordinal = points.length % 2 ? "second" : "first";
      if (name === "ruler") return `Click or tap the ${ordinal} of two ruler ticks that are far apart.`;
      return `Click or tap the ${ordinal} end of the ${name.toUpperCase()}.`;
    }
    if (!this.isChanged) return "";
    if (this.entry.left_out) return "Left out.";
    if (serializeChanges(this.entry) === serializeChanges({})) return "Back to automatic.";
    const fetus = this.entry.fetus ? `Fetus ${this.entry.fetus}. ` : "";
    if (!this.entry.calipers_px && !this.entry.scale) return fetus || "No longer left out.";
    if (!this.mmPerPx) return `${fetus}It needs a scale to count.`;
    const lengths = Object.entries(this.calipers).map(
      ([name, ends]) => `${name.toUpperCase()} ${computeDistance(ends, this.mmPerPx).toFixed(1)} mm`,
    );
    return fetus + (lengths.length ? `Now ${lengths.join(", ")}.` : "Scale set. Now place the calipers.");
  }

  render(message = "") {
    const { entry, placement } = this;
    const plane = placement?.plane ?? this.plane;
    this.renderMarkers();
    this.findElement(".status").textContent = message || this.describeState();
    this.findElement(".leave-out").checked = Boolean(entry.left_out);
    this.findElement(".plane").value = plane in this.data.caliper_names ? plane : "";
    this.findElement(".fetus select").value = entry.fetus ?? "";
    this.findElement(".distance").hidden = !this.rulerPoints;
    this.findElement(".spacing").hidden = Boolean(this.rulerPoints);
    if (!message) this.findElement(".spacing input").value = [...new Set(entry.scale?.mm_per_px)].join("x");
    this.findElement(".undo").hidden = !(this.isChanged || placement || this.rulerPoints);
    this.findElement(".withdraw").hidden = [entry, this.data.entry].some((one) => serializeChanges(one) === serializeChanges({}));
    const hasRefusedCalipers = this.data.automatic.refused && Object.keys(this.calipers).length > 0;
    this.findElement(".accept-calipers").hidden = !hasRefusedCalipers || Boolean(entry.calipers_px || placement);
    this.card.classList.toggle("placing", Boolean(placement));
    this.card.classList.toggle("left-out", Boolean(entry.left_out));
  }
}
