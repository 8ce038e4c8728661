// Builds elements. Whatever is not a node becomes text, so data can never become markup.

import { caretAfter } from "./caret.js";

const PROPERTIES = new Set(["value", "checked", "selected"]);
const SVG = "http://www.w3.org/2000/svg";

/** `h("button.primary", {onclick, title}, "Save")`. The attributes may be left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag || "div"), classes, rest);
}

/** As `h`, for the parts of a drawing. */
export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, rest);
}

/** What the pointer is pressing, and the drawings that wait for its release, by element. */
let pressed = null;
const postponed = new Map();

addEventListener("pointerdown", ({ target, button }) => {
  // A list or a menu that the browser opens keeps the release to itself.
  pressed = button || target.closest("select") ? null : target;
}, true);
for (const name of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(name, release, true);
addEventListener("blur", release);

function release() {
  pressed = null;
  // The click follows the release, and must still find its target.
  setTimeout(() => [...postponed].forEach(([element, draw]) => afterPress(element, draw)));
}

/** A click is lost if its target is replaced between the press and the release. */
function afterPress(element, draw) {
  if (element.contains(pressed)) return void postponed.set(element, draw);
  postponed.delete(element);
  draw();
}

/**
 * Replaces the children, once none of them is pressed.
 * Lists are flattened, and null, undefined and false are left out.
 */
export function fill(element, ...children) {
  afterPress(element, () => replace(element, children));
  return element;
}

function replace(element, children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) fragment.append(child);
  }
  element.replaceChildren(fragment);
}

/** As `fill`, and the focus goes to the new control that has the old one's `data-key`. */
export function refill(element, ...children) {
  afterPress(element, () => replaceKeepingFocus(element, children));
}

function replaceKeepingFocus(element, children) {
  const old = element.contains(document.activeElement) ? document.activeElement : null;
  const { scrollTop, scrollLeft } = element;
  replace(element, children);
  const key = old?.dataset.key;
  const next = key && element.querySelector(`[data-key="${CSS.escape(key)}"]`);
  element.scrollTo(scrollLeft, scrollTop);
  if (!next) return;
  next.focus({ preventScroll: true });
  if (old.selectionStart == null || next.selectionStart == null) return;
  const caret = caretAfter(old.value, next.value, old.selectionEnd);
  next.setSelectionRange(old.value === next.value ? old.selectionStart : caret, caret);
}

/** `draw`, put off while `element` is pressed. For a drawing that does more than one `fill`. */
export function betweenClicks(element, draw) {
  const owner = { contains: (target) => element.contains(target) };
  return () => afterPress(owner, draw);
}

/** Loads a sheet once, as in `await stylesheet(new URL("page.css", import.meta.url))`. */
export function stylesheet(url) {
  if ([...document.styleSheets].some((sheet) => sheet.href === String(url))) return null;
  return new Promise((done) => {
    document.head.append(h("link", { rel: "stylesheet", href: url, onload: done, onerror: done }));
  });
}

function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (rest.length) replace(element, rest);
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (PROPERTIES.has(name)) element[name] = value;
    // The page's policy forbids the attribute, and allows the object.
    else if (name === "style")
      for (const it of Object.entries(value)) element.style.setProperty(...it);
    else if (name.startsWith("aria-")) element.setAttribute(name, value);
    else if (value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  if (classes.length) element.classList.add(...classes);
  return element;
}
