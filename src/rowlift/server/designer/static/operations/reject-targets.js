// Asks where rejects should go when their pipeline or destination is gone, or is in doubt.

import { api } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { counted, dialog, field } from "../lib/widgets.js";

/** Resolves to the `to` of a replay, with an entry for each of `missing` that the user has placed. */
export async function chosenTargets(message, missing) {
  const status = await api("GET", "api/status");
  const questions = missing.map((it) => question(it, status));
  return dialog("Where should they go?", (close) => [
    h(".notice.warn", { role: "alert" }, message),
    questions.map((it) => it.element),
    h(".actions",
      h("button", { onclick: () => close() }, "Cancel"),
      h("button.primary", { onclick: () => close(questions.flatMap((it) => it.answer())) }, "Send them there")),
  ]);
}

function question({ count, ...gone }, { pipelines, destinations }) {
  const targets = [];
  const option = (text, target) => h("option", { value: targets.push(target) - 1 }, text);
  const group = ({ name: pipeline }) =>
    h("optgroup", { label: pipeline },
      !gone.destination && option(`Through "${pipeline}", to what they missed`, { pipeline }),
      destinations.filter((it) => it.current && it.pipeline === pipeline).map((it) => option(`${it.name} (${it.type})`, { pipeline, destination: it.name })));
  const choice = h("select", h("option", { value: "" }, "Keep them as rejects"), pipelines.filter((it) => it.running).map(group));
  const owed = gone.destination ? `for "${gone.destination}" in "${gone.pipeline}"` : `of the pipeline "${gone.pipeline}"`;
  return {
    element: field(`${counted(count, "reject")} ${owed}`, choice),
    answer: () => (choice.value ? [{ ...targets[choice.value], instead_of: gone }] : []),
  };
}
