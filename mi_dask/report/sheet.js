"use strict";
// A contact sheet. Tiles are made only when they are shown, so a million names open quickly.
//
// folder, files: each file's path, or else its name, is the folder and then its entry of files.
// pictures, unreadable: a data URL, or the reason why there is none, by the file's number.
// suffixes: those of the original files that a browser shows as mi-dask sees them.
// strips: each a label and its entries. An entry is a file's number, or that and a caption.
// ticked: the numbers of the files that start ticked.

const PREVIEW = 24, TILES_AT_ONCE = 480, STRIPS_AT_ONCE = 50;
const STRAY_BYTE = /([\udc80-\udcff])/gu; // how Python holds a byte of a name that is not UTF-8
const LINE_BREAK = /[\n-\r\x1c-\x1e\x85\u2028\u2029]/g;

const byId = id => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const strips = data.strips.map(([label, entries]) => ({ label, entries }));
const ticked = new Set(data.ticked);
const dialog = document.querySelector("dialog"), main = document.querySelector("main");
let viewed, lastTicked, isSaved = true;

// Names

const fileAt = (strip, place) => strip.entries[place][0] ?? strip.entries[place];
const captionAt = (strip, place) => strip.entries[place][1] ?? data.files[fileAt(strip, place)];
const filesOf = strip => strip.entries.map((_, place) => fileAt(strip, place));
const pathOf = file => data.folder + data.files[file];
const counted = number => number.toLocaleString("en");
const hex = byte => byte.toString(16).padStart(2, "0");
const readable = text => text.replace(STRAY_BYTE, stray => `\\x${hex(stray.charCodeAt(0) & 255)}`);

function bytesOf(text) {
  const encoder = new TextEncoder();
  return text.split(STRAY_BYTE).map((piece, place) =>
    place % 2 ? Uint8Array.of(piece.charCodeAt(0) & 255) : encoder.encode(piece));
}

// Pictures

function originalOf(file) {
  const path = pathOf(file), isLocal = location.protocol === "file:" && /^\/[^/\\]/.test(path);
  if (!isLocal || !data.suffixes.some(suffix => path.toLowerCase().endsWith(suffix))) return null;
  const bytes = bytesOf(path).flatMap(piece => [...piece]);
  return "file://" + bytes.map(byte => (byte === 47 ? "/" : `%${hex(byte)}`)).join("");
}

function blank(text, kind = "") {
  const textContent = readable(text);
  return Object.assign(document.createElement("span"), { className: `blank ${kind}`, textContent });
}

function pictureOf(file) {
  if (file in data.unreadable) return blank(`Cannot be read: ${data.unreadable[file]}`, "unreadable");
  const source = data.pictures[file] ?? originalOf(file), absent = "No picture in this page";
  if (!source) return blank(absent);
  const image = Object.assign(new Image(), { alt: "" });
  if (!(file in data.pictures)) image.loading = "lazy";
  image.onerror = () => image.replaceWith(blank(absent));
  image.src = source;
  return image;
}

// Ticks

function tick(files, isTicked) {
  for (const file of files) isTicked ? ticked.add(file) : ticked.delete(file);
  isSaved = false;
  showTicks();
}

function showTicks() {
  byId("count").value = `${counted(ticked.size)} ticked`;
  byId("save").disabled = byId("clear").disabled = !ticked.size;
  if (viewed) byId("tick").checked = ticked.has(fileAt(viewed.strip, viewed.place));
  for (const strip of strips.slice(0, main.children.length)) {
    const files = filesOf(strip), count = files.filter(file => ticked.has(file)).length;
    strip.all.checked = count > 0 && count === files.length;
    strip.all.indeterminate = count > 0 && count < files.length;
    strip.boxes.forEach((box, place) => (box.checked = ticked.has(files[place])));
  }
}

function save() {
  const paths = [...ticked].sort((a, b) => a - b).map(pathOf);
  const lines = paths.map(path => path.search(LINE_BREAK) < 0 ? path
    : `# ${readable(path).replace(LINE_BREAK, encodeURIComponent)}`);
  const unlisted = lines.filter((line, place) => line !== paths[place]).length;
  byId("unlisted").hidden = !unlisted;
  byId("unlisted").textContent = "A list cannot hold a name with a line break. " +
    `It has such names (${counted(unlisted)}) only as comments. Rename those files.`;
  if (unlisted) byId("unlisted").scrollIntoView({ block: "nearest" });
  const list = new Blob(bytesOf(lines.join("\n") + "\n"), { type: "text/plain" });
  const href = URL.createObjectURL(list);
  Object.assign(document.createElement("a"), { href, download: "ticked.txt" }).click();
  isSaved = true;
}

// Strips

const copyOf = id => byId(id).content.firstElementChild.cloneNode(true);

// A button that shows more presses itself when the reader scrolls near it.
const approach = new IntersectionObserver(
  seen => seen.forEach(({ target, isIntersecting }) => isIntersecting && target.click()),
  { rootMargin: "400px" });

function offer(button, isOffered) {
  button.hidden = !isOffered;
  approach.unobserve(button);
  if (isOffered) approach.observe(button);
}

function addStrips(count = main.children.length + STRIPS_AT_ONCE) {
  main.append(...strips.slice(main.children.length, count).map(sectionOf));
  offer(byId("further"), count < strips.length);
  showTicks();
}

function sectionOf(strip) {
  const section = copyOf("strip"), find = selector => section.querySelector(selector);
  Object.assign(strip, { section, boxes: [], all: find("input"), tiles: find(".tiles") });
  section.ariaLabel = find("h2").textContent = readable(strip.label);
  find("label span").textContent = `Tick all ${counted(strip.entries.length)}`;
  strip.all.onchange = () => tick(filesOf(strip), strip.all.checked);
  find(".open").hidden = strip.entries.length <= PREVIEW;
  find(".open").onclick = () => {
    showTiles(strip, strip.boxes.length > PREVIEW ? PREVIEW : TILES_AT_ONCE);
    if (strip.boxes.length <= PREVIEW) section.scrollIntoView({ block: "nearest" });
  };
  find(".more").onclick = () => showTiles(strip, strip.boxes.length + TILES_AT_ONCE);
  showTiles(strip, PREVIEW);
  return section;
}

function showTiles(strip, wanted) {
  const { boxes, entries, section } = strip, count = Math.min(wanted, entries.length);
  for (const box of boxes.splice(count)) box.closest("figure").remove();
  while (boxes.length < count) addTile(strip, boxes.length);
  if (count && !boxes.some(box => box.tabIndex === 0)) boxes[0].tabIndex = 0;
  const isOpen = count > PREVIEW, toggle = section.querySelector(".open");
  toggle.textContent = isOpen ? "Show fewer" : `Show all ${counted(entries.length)}`;
  toggle.ariaExpanded = isOpen;
  offer(section.querySelector(".more"), isOpen && count < entries.length);
}

function addTile(strip, place) {
  const tile = copyOf("tile"), file = fileAt(strip, place);
  const [button, box, caption] = tile.querySelectorAll("button, input, figcaption");
  box.ariaLabel = caption.textContent = readable(captionAt(strip, place));
  button.ariaLabel = `Enlarge ${box.ariaLabel}`;
  button.append(pictureOf(file));
  button.onclick = () => view(strip, place);
  box.checked = ticked.has(file);
  box.onclick = event => {
    const from = event.shiftKey && lastTicked?.strip === strip ? lastTicked.place : place;
    tick(filesOf(strip).slice(Math.min(from, place), Math.max(from, place) + 1), box.checked);
    lastTicked = { strip, place };
  };
  // A strip is one stop for Tab, and the arrows move within it.
  box.onfocus = () => strip.boxes.forEach(other => (other.tabIndex = other === box ? 0 : -1));
  box.onkeydown = event => onTileKey(event, strip, place);
  strip.boxes.push(box);
  strip.tiles.append(tile);
}

const isShortcut = event => event.altKey || event.ctrlKey || event.metaKey;

function onTileKey(event, strip, place) {
  const columns = getComputedStyle(strip.tiles).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
  if (isShortcut(event) || !(step || event.key === "Enter")) return;
  event.preventDefault();
  if (!step) return view(strip, place);
  const last = strip.boxes.length - 1;
  const isAtEnd = step === 1 ? place === last : place - (place % columns) + columns > last;
  const isLeaving = step < 0 ? place + step < 0 : isAtEnd;
  if (!isLeaving) return focusTile(strip, Math.min(place + step, last));
  const other = beside(strip, Math.sign(step));
  if (other) focusTile(other, step < 0 ? Infinity : 0);
}

function beside(strip, step) {
  let number = strips.indexOf(strip) + step;
  while (strips[number]?.entries.length === 0) number += step;
  return strips[number];
}

function focusTile(strip, place) {
  if (!strip.section) addStrips(strips.indexOf(strip) + 1);
  const box = strip.boxes[Math.min(place, strip.boxes.length - 1)];
  box.focus({ preventScroll: true });
  box.closest("figure").scrollIntoView({ block: "nearest" });
}

// The enlarged picture

function view(strip, place) {
  const file = fileAt(strip, place), picture = pictureOf(file), isEmbedded = file in data.pictures;
  viewed = { strip, place };
  byId("large").replaceChildren(picture);
  byId("position").textContent =
    `${counted(place + 1)} of ${counted(strip.entries.length)} · ${readable(strip.label)}`;
  byId("caption").textContent = readable(captionAt(strip, place));
  byId("path").textContent = readable(pathOf(file));
  byId("origin").textContent = isEmbedded ? " · the page's small copy" : "";
  if (isEmbedded && originalOf(file)) {
    const original = Object.assign(new Image(), { alt: "", src: originalOf(file) });
    original.onload = () => {
      if (!picture.isConnected) return; // the reader has moved on
      picture.replaceWith(original);
      const size = `${original.naturalWidth} × ${original.naturalHeight}`;
      byId("origin").textContent = ` · the original file, ${size}`;
    };
  }
  byId("tick").checked = ticked.has(file);
  if (!dialog.open) dialog.showModal();
}

function turn(step) {
  const { strip, place } = viewed, other = beside(strip, step);
  if (place + step in strip.entries) view(strip, place + step);
  else if (other) view(other, step < 0 ? other.entries.length - 1 : 0);
}

dialog.onkeydown = event => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (!step || isShortcut(event)) return;
  event.preventDefault();
  turn(step);
  byId("tick").focus();
};
dialog.addEventListener("click", event => event.target === dialog && dialog.close());
dialog.onclose = () => focusTile(viewed.strip, viewed.place);
byId("previous").onclick = () => turn(-1);
byId("next").onclick = () => turn(1);
byId("close").onclick = () => dialog.close();
byId("tick").onchange = event => tick([fileAt(viewed.strip, viewed.place)], event.target.checked);
byId("save").onclick = save;
byId("clear").onclick = () => tick([...ticked], false);
byId("further").onclick = () => addStrips();
addEventListener("beforeunload", event => !isSaved && ticked.size && event.preventDefault());
addStrips();
