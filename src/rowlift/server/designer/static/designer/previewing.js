// Keeps the session's preview, and then its badges, in step with the text and the sample.

import { api } from "../lib/api.js";
import { toast } from "../lib/widgets.js";

const TYPING_MILLISECONDS = 180;
const BADGE_MILLISECONDS = 300;

/** Gives the function that refreshes at once. */
export function keepPreviewing(session) {
  let timer, current, asked;

  /** The server stops a preview whose request is dropped, so a newer edit ends a hung one. */
  function cancel() {
    clearTimeout(timer);
    current?.abort();
  }

  async function refresh() {
    cancel();
    const { signal } = (current = new AbortController());
    const body = { ...session.request, limit: session.limit };
    asked = session.syntaxError ? null : JSON.stringify(body);
    session.previewing = !session.syntaxError;
    session.emit("preview");
    if (session.syntaxError) return;
    const view = await api("POST", "api/designer/view", { body, signal }).catch((error) => ({
      error,
      steps: [],
      records: [],
    }));
    if (signal.aborted) return;
    if (view.error?.code === "not_found" && body.sample?.kind === "upload") {
      // The sample has expired, or the server has restarted. The pipeline is not at fault.
      toast(view.error);
      return session.useSample(null);
    }
    if (view.error?.transient) asked = null;
    Object.assign(session, { view: { ...view, text: body.yaml }, previewing: false });
    session.emit("preview");
    if (body.sample && !view.error && !view.stopped)
      timer = setTimeout(badges, BADGE_MILLISECONDS, signal);
  }

  async function badges(signal) {
    const body = session.request;
    const lifting = await api("POST", "api/designer/lifting", { body, signal }).catch(() => null);
    if (signal.aborted) return;
    session.lifting = lifting && { ...lifting, text: body.yaml };
    session.emit("preview");
  }

  session.on("outline", ({ rebuild }) => {
    if (session.view && asked === JSON.stringify({ ...session.request, limit: session.limit }))
      return;
    cancel();
    asked = null;
    timer = setTimeout(refresh, rebuild ? 0 : TYPING_MILLISECONDS);
  });
  session.on("sample", refresh);
  // Another program may have changed the sample's file meanwhile.
  const onDisk = () => ["input", "file"].includes(session.sample?.source.kind);
  addEventListener("focus", () => onDisk() && refresh(), { signal: session.mounted });
  addEventListener("signedin", refresh, { signal: session.mounted });
  session.mounted.addEventListener("abort", cancel);
  return refresh;
}

/** The lines of the YAML text that have something to answer for: a map from line to tone and message. */
export function marksOf({ text, view, lifting, syntaxError }) {
  const marks = new Map();
  if (lifting?.text === text) {
    for (const { line, reason } of lifting.functions) {
      if (line) marks.set(line, { tone: "note", message: `Not lifted: ${reason}` });
    }
  }
  const fresh = view?.text === text ? view : null;
  const problems =
    fresh?.steps.flatMap((step) => step.rows.flatMap((row) => row.errors ?? [])) ?? [];
  for (const { line, message } of [...problems.reverse(), syntaxError ?? fresh?.error ?? {}]) {
    if (line) marks.set(line, { tone: "bad", message });
  }
  return marks;
}
