// The shell: signs in, then shows the page that the address names.
// A page is a module whose `mount(element, project)` returns a function that unmounts it.

import { api } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { errorNotice, iconButton } from "./lib/widgets.js";
import { signIn } from "./sign-in.js";

const PAGES = {
  designer: { title: "Designer", load: () => import("./designer/index.js") },
  operations: {
    title: "Operations",
    load: () => import("./operations/index.js"),
    needsServer: true,
  },
};

/** Someone who pressed a key this recently may still be typing. */
const TYPING_MILLISECONDS = 10_000;

const frame = h(".page", { oninput: () => (typedAt = performance.now()) });
const signInLayer = h(".sign-in-layer", { hidden: true });
let project, shown, signingIn;
let typedAt = -Infinity;

/** The frame is only hidden meanwhile, so an ended session loses no unsaved work. */
function requireSignIn() {
  signingIn ??= askToSignIn().then(() => {
    signingIn = null;
    dispatchEvent(new Event("signedin"));
  });
  return signingIn;
}

/** While someone is typing, the page stays and keeps the focus, or their keys would be lost. */
async function askToSignIn() {
  const focused = document.activeElement;
  const typing = !focused.closest("dialog") && performance.now() - typedAt < TYPING_MILLISECONDS;
  const signedIn = signIn(signInLayer, { again: Boolean(project) });
  if (typing) signInLayer.hidden = false;
  else showOnlySignIn();
  await signedIn;
  [frame.hidden, signInLayer.hidden] = [false, true];
  fill(signInLayer);
  if (document.activeElement === document.body) focused.focus();
}

function showOnlySignIn() {
  for (const open of document.querySelectorAll("dialog")) open.close();
  [frame.hidden, signInLayer.hidden] = [true, false];
  signInLayer.querySelector("input").focus();
}

async function signOut() {
  if (!signingIn) await api("DELETE", "api/session");
  dispatchEvent(new Event("signout"));
  requireSignIn();
  showOnlySignIn();
}

function switchTheme() {
  const now =
    localStorage.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  localStorage.theme = document.documentElement.dataset.theme = now === "dark" ? "light" : "dark";
}

function available() {
  return Object.keys(PAGES).filter((name) => project.serving || !PAGES[name].needsServer);
}

function topBar(current) {
  const link = (name) =>
    h(
      "a",
      { href: `#/${name}`, "aria-current": name === current ? "page" : null },
      PAGES[name].title,
    );
  return h(
    "header.top.row",
    h(
      ".brand.row",
      h("img", { src: "static/icon.svg", alt: "", width: 18, height: 18 }),
      "rowlift",
    ),
    h("nav", { "aria-label": "Pages" }, available().map(link)),
    h("span.grow"),
    h("span.muted.clip", { title: "The project" }, project.name),
    iconButton("theme", "Switch between light and dark", switchTheme),
    project.serving && h("button.quiet", { onclick: signOut }, "Sign out"),
  );
}

async function route() {
  const asked = location.hash.match(/^#\/(\w+)/)?.[1];
  const name = available().includes(asked) ? asked : "designer";
  if (shown?.name === name) return;
  shown?.unmount?.();
  const mine = (shown = { name });
  const page = h("main.page");
  fill(frame, topBar(name), page);
  document.title = `${PAGES[name].title} · rowlift`;
  try {
    const { mount } = await PAGES[name].load();
    if (shown !== mine) return;
    mine.unmount = await mount(page, project);
    if (shown !== mine) mine.unmount();
  } catch (error) {
    fill(page, h(".empty", errorNotice(error)));
  }
}

/** `rowlift design` puts a code that works once in the address. A used one leaves it to the cookie. */
async function redeemCode() {
  const token = location.hash.match(/^#code=(.+)/)?.[1];
  if (!token) return;
  history.replaceState(null, "", "#/designer");
  await api("POST", "api/session", { body: { token } }).catch(() => {});
}

/**
 * The second click of a double click would repeat the action, or hit whatever has come under the
 * pointer since the first. A button that is meant for quick repeats has `data-repeats`.
 */
function ignoreSecondClick(event) {
  const target = event.target.closest("button, a, [role=option]");
  if (event.detail < 2 || !target || target.hasAttribute("data-repeats")) return;
  event.preventDefault();
  event.stopPropagation();
}

async function start() {
  if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
  document.body.append(frame, signInLayer, h(".toasts", { role: "status" }));
  addEventListener("click", ignoreSecondClick, { capture: true });
  await redeemCode();
  addEventListener("signedout", requireSignIn);
  const ask = () => api("GET", "api/designer/project");
  project = await ask().catch((error) =>
    error.status === 401 ? requireSignIn().then(ask) : Promise.reject(error),
  );
  addEventListener("hashchange", route);
  await route();
}

start().catch((error) => fill(frame, h(".empty", errorNotice(error))));
