// Takes samples, and keeps the choice of one across a reload. The browser stores no record of it.

import { api } from "../lib/api.js";
import { toast } from "../lib/widgets.js";

/** A recipe with a `limit` gives the newest so many, so it is kept to be asked again for more. */
export async function takeSample(session, label, recipe) {
  const { path, yaml } = session.request;
  const sized = "limit" in recipe;
  const body = sized ? { ...recipe, pipeline: { path, yaml } } : recipe;
  const source = await api("POST", "api/designer/samples", { body });
  session.useSample(source.path ? { label: source.path, source } : { label, source, ...(sized && { recipe }) });
}

export async function removeSample(session) {
  await api("DELETE", `api/designer/uploads/${session.chosenSample.source.id}`);
  session.useSample(null);
}

/** Gives a new session the sample that it had before a reload, or else the project's. */
export function rememberSample(session) {
  // Another project, or another `rowlift design -i`, may later have this address.
  const { name, sample: given } = session.project;
  const owner = JSON.stringify([name, given]);
  const stored = JSON.parse(sessionStorage.sample ?? "null");
  Object.assign(session, stored?.owner === owner ? stored.choice : { chosenSample: given });

  function changed() {
    const { chosenSample, limit } = session;
    sessionStorage.sample = JSON.stringify({ owner, choice: { chosenSample, limit } });
    const { label, recipe } = chosenSample ?? {};
    if (recipe && recipe.limit !== limit) takeSample(session, label, { ...recipe, limit }).catch(toast);
  }

  // Like the session, this listener outlasts the page.
  session.on("sample", changed, new AbortController().signal);
  addEventListener("signout", () => session.useSample(null));
}
