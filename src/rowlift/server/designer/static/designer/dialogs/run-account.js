// One run's progress, counts and downloads. It follows the run for as long as it is in the page.

import { address, api } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { icon } from "../../lib/icons.js";
import { counted, errorNotice, sized, toast } from "../../lib/widgets.js";

const POLL_MILLISECONDS = 200;
const RETRY_MILLISECONDS = 2000;

/** `afterwards` are the controls that stand beside the downloads once the run has ended. */
export function runAccount(first, afterwards) {
  const path = `api/designer/runs/${first.id}`;
  const cancel = h("button", { onclick: () => api("DELETE", path).catch(toast) }, "Cancel the run");
  const [trouble, progress, controls] = [h("div", { hidden: true }), h(".stack"), h(".actions", cancel)];
  const element = h(".stack.run", trouble, progress, controls);

  function show(run) {
    fill(progress, account(run));
    if (run.state === "running") return void setTimeout(follow, POLL_MILLISECONDS);
    const focused = document.activeElement === cancel;
    // What takes the place of Cancel must be harmless to a click that comes too late.
    controls.replaceWith(h(".row.wrap", run.files.map((it) => download(path, it)), afterwards));
    if (focused) element.querySelector("a, button")?.focus();
  }

  async function follow() {
    if (!element.isConnected) return;
    try {
      show(await api("GET", path));
      trouble.hidden = true;
    } catch (error) {
      fill(trouble, errorNotice(error)).hidden = false;
      if (error.status === 404) fill(element, trouble, h(".row", afterwards));
      else setTimeout(follow, RETRY_MILLISECONDS);
    }
  }

  show(first);
  return element;
}

function download(path, { part, size }) {
  return h(
    part === "output" ? "a.button.primary" : "a.button",
    { href: address(`${path}/${part}`), download: true },
    icon("download"),
    `${part === "output" ? "Output" : "Rejects"}, ${sized(size)}`,
  );
}

function account({ state, share, seconds, delivered, waiting, reasons, error, ...counts }) {
  const figure = (label, count, tone) =>
    h(
      "div",
      { class: count && tone ? tone : null },
      h("dt", label),
      h("dd", count.toLocaleString("en")),
    );
  const reason = (it) =>
    h(
      "tr",
      h("td.number", it.count.toLocaleString("en")),
      h("td", [it.step, it.field].filter(Boolean).join(", ")),
      h("td", it.example),
    );
  return [
    state === "running" &&
      h("progress", { max: 1, value: share || null, "aria-label": "Progress" }),
    state === "running" && waiting && h(".notice.warn", waiting),
    state === "done" && h(".notice.good", `Done in ${seconds.toFixed(2)} s.`),
    state === "cancelled" && h(".notice.warn", "Cancelled. There is no output."),
    error && errorNotice(error),
    h(
      "dl.figures",
      figure("Read", counts.read),
      counts.merged > 0 && figure("Merged", counts.merged),
      counts.added > 0 && figure("Added", counts.added),
      figure("Written", counts.written),
      figure("Filtered", counts.filtered),
      figure("Rejected", counts.rejected, "bad"),
    ),
    counts.checks[1] > 0 && h("p", `Passed ${counts.checks.join(" of ")} checks.`),
    delivered.map(([name, count]) => h("p", `Delivered ${counted(count, "record")} at ${name}.`)),
    reasons.length > 0 && h("table.table.reasons", h("tbody", reasons.map(reason))),
  ];
}
