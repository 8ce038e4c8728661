// Builds elements. Whatever is not a node becomes text, so data can never become markup.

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

/** Replaces the children. Lists are flattened, and null, undefined and false are left out. */
export function fill(element, ...children) {
  const fragment = document.createDocumentFragment();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) fragment.append(child);
  }
  element.replaceChildren(fragment);
  return element;
}

/** As `fill`, and the focus goes to the new control that has the old one's `data-key`. */
export function refill(element, ...children) {
  const old = element.contains(document.activeElement) ? document.activeElement : null;
  const { scrollTop, scrollLeft } = element;
  fill(element, children);
  const key = old?.dataset.key;
  const next = key && element.querySelector(`[data-key="${CSS.escape(key)}"]`);
  element.scrollTo(scrollLeft, scrollTop);
  if (!next) return;
  next.focus({ preventScroll: true });
  if (old.selectionStart != null && next.selectionStart != null) {
    next.setSelectionRange(old.selectionStart, old.selectionEnd);
  }
}

/** `draw`, put off while `element` is pressed: a click is lost if its target is replaced meanwhile. */
export function betweenClicks(element, draw) {
  let [press, owed] = [null, false];
  element.addEventListener("pointerdown", ({ target, button }) => {
    // A list or a menu that the browser opens keeps the release to itself.
    if (press || button || target.closest("select")) return;
    const { signal } = (press = new AbortController());
    for (const name of ["pointerup", "pointercancel", "contextmenu", "blur"])
      addEventListener(name, () => setTimeout(release), { signal });
  });
  function release() {
    press?.abort();
    press = null;
    if (owed) attempt();
  }
  function attempt() {
    owed = Boolean(press);
    if (!owed) draw();
  }
  return attempt;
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
  if (rest.length) fill(element, rest);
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
