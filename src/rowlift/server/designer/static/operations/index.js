// The operations page: a tab for each view, and the one poll that drives them all.
// A view is a function of the address's query. It gives its `element` and perhaps:
//   wake()          called once the server answers, and again after each interruption
//   update(status)  called after each poll
//   sleep()         called when the page is hidden, the server is lost or the view is left

import { address, api } from "../lib/api.js";
import { fill, h, refill, stylesheet } from "../lib/dom.js";
import { counted, tabs } from "../lib/widgets.js";
import { devices } from "./devices.js";
import { overview } from "./overview.js";
import { poll } from "./polling.js";
import { rejects } from "./rejects.js";
import { locations, logs, messages, state } from "./stores.js";

/** Each with its title, and the filters that it has in common with others. */
const VIEWS = {
  overview: ["Overview", overview, []],
  rejects: ["Rejects", rejects, ["device"]],
  messages: ["Messages", messages, ["device", "since", "until"]],
  logs: ["Logs", logs, ["device", "since", "until"]],
  state: ["State", state, ["device"]],
  locations: ["Locations", locations, ["device"]],
  devices: ["Device keys", devices, []],
};

/** The filters that each view was left with, and the latest value of each common one. */
let [left, common] = [{}, {}];
addEventListener("signout", () => ([left, common] = [{}, {}]));

function asked(url) {
  const [, page, name, query] = new URL(url).hash.match(/^#\/(\w+)\/?(\w*)\??(.*)/) ?? [];
  if (page !== "operations") return null;
  return { name: Object.hasOwn(VIEWS, name) ? name : "overview", query: Object.fromEntries(new URLSearchParams(query)) };
}

/** A view keeps its filters in the address, so that is where they are read as it is left. */
function note(url) {
  const { name, query } = asked(url) ?? {};
  if (!name) return;
  left[name] = query;
  for (const key of VIEWS[name][2]) common[key] = query[key];
}

function switchTo(name) {
  note(location.href);
  const shared = Object.fromEntries(VIEWS[name][2].map((key) => [key, common[key]]));
  location.hash = address(`#/operations/${name}`, { ...left[name], ...shared });
}

addEventListener("hashchange", ({ oldURL }) => note(oldURL));

export async function mount(element) {
  await stylesheet(new URL("operations.css", import.meta.url));
  const [menu, body] = [h(".menu"), h(".view")];
  const health = h("span", { role: "status" });
  const lost = h(".notice.bad", { role: "alert", hidden: true });
  const root = h(".operations", h(".row.wrap", menu, h("span.grow"), health), lost, body);
  let view, awake, answered;

  function sleep() {
    view?.sleep?.();
    awake = false;
  }

  function say(kind, text) {
    if (health.textContent !== text) fill(health, h(`span.badge.${kind}`, text));
  }

  async function tick(signal) {
    try {
      const status = await api("GET", "api/status", { signal });
      [answered, lost.hidden, root.dataset.stale] = [new Date(), true, false];
      say(...verdict(status));
      if (!awake) view.wake?.();
      awake = true;
      await view.update?.(status, signal);
    } catch (error) {
      if (signal.reason?.name === "AbortError") return;
      sleep();
      const cause = signal.aborted ? "the server does not answer" : error.message;
      const age = answered ? ` What you see is from ${answered.toLocaleTimeString()}.` : "";
      const text = `Not up to date: ${cause}.${age} Trying again…`;
      if (lost.textContent !== text) fill(lost, text);
      [lost.hidden, root.dataset.stale] = [false, true];
      say("bad", "Disconnected");
    }
  }

  function route() {
    const { name, query } = asked(location.href) ?? {};
    if (!name) return;
    sleep();
    view = VIEWS[name][1](query, polling.now);
    const titles = Object.entries(VIEWS).map(([key, [title]]) => [key, title]);
    refill(menu, tabs("Operations", titles, name, switchTo));
    fill(body, view.element);
    polling.now();
  }

  fill(element, root);
  const polling = poll(root, tick, sleep);
  const lifetime = new AbortController();
  // A new view shows nothing until it is woken, so a sign-out leaves no data in the page.
  for (const name of ["hashchange", "signout"]) addEventListener(name, route, { signal: lifetime.signal });
  route();
  return () => {
    lifetime.abort();
    polling.stop();
  };
}

function verdict({ store_error, pipelines, destinations }) {
  const inState = (state) => destinations.filter((it) => it.state === state).length;
  const [broken, paused, retrying] = [pipelines.filter((it) => it.error).length, inState("paused"), inState("retrying")];
  const faults = [
    store_error && "The store cannot be written",
    broken && `${counted(broken, "pipeline")} failing`,
    paused && `${counted(paused, "destination")} paused`,
  ].filter(Boolean);
  const all = retrying ? [...faults, `${counted(retrying, "destination")} retrying`] : faults;
  return all.length ? [faults.length ? "bad" : "warn", all.join(" · ")] : ["good", "Healthy"];
}
