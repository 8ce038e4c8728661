// Whether the server runs the saved file, and why not.

import { api } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";

const STATES = {
  loading: { label: "The server is loading it", tone: "", again: 400 },
  running: { label: "Running", tone: "good" },
  idle: { label: "Not running", tone: "warn", lead: "The server does not run this file" },
  // A secret or a package that was missing may turn up.
  refused: { label: "Refused", tone: "bad", lead: "The server refused this file", again: 5000 },
  unknown: { label: "No word from the server", tone: "warn", again: 2000 },
};

/** A badge for the toolbar and a notice with the reason. Both are about the file as it was saved. */
export function servingStatus(session) {
  const badge = h("span.served", { "aria-live": "polite", hidden: true });
  const notice = h(".served-reason", { role: "alert", hidden: true });
  let timer, request;

  function show({ state, reason, earlier }) {
    const { label, tone, lead, again } = STATES[state];
    badge.className = `served badge ${tone}`;
    badge.textContent = label;
    badge.hidden = false;
    notice.className = `served-reason notice ${tone}`;
    notice.hidden = !lead;
    const text = `${lead}${earlier ? ", and still runs its last good version" : ""}: ${reason}`;
    if (lead && notice.textContent !== text) fill(notice, text);
    if (again) timer = setTimeout(ask, again);
  }

  function stop() {
    clearTimeout(timer);
    request?.abort();
  }

  async function ask() {
    stop();
    if (!session.revision) return void (badge.hidden = notice.hidden = true);
    const { signal } = (request = new AbortController());
    const query = { path: session.path };
    const answer = await api("GET", "api/designer/served", { query, signal }).catch(
      (error) => error,
    );
    if (signal.aborted || answer.status === 401) return;
    show(answer.state ? answer : { state: "unknown" });
  }

  if (session.project.serving) {
    session.on("file", () => {
      show({ state: "loading" });
      ask();
    });
    for (const name of ["focus", "signedin"])
      addEventListener(name, ask, { signal: session.mounted });
    session.mounted.addEventListener("abort", stop);
    ask();
  }
  return { badge, notice };
}
