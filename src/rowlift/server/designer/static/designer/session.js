// The open pipeline. Its text is the one state: forms ask the server to edit it, and read its outline.
//
// Events: "text" (it changed), "outline" (the tree now fits it; `rebuild` unless a control that is
// being typed in made the change), "select", "sample", "preview" and "saved".

import { api } from "../lib/api.js";
import { toast } from "../lib/widgets.js";
import { History } from "./history.js";
import { at, stepsOf } from "./tree.js";

export const INPUT = 0;
export const OUTPUT = Infinity;
const STARTER = "steps: []\n";

export class Session {
  path = "";
  text = "";
  savedText = "";
  /** What the file held when it was read. Null if there was no file. */
  revision = null;
  /** The last outline that parsed, and the error if the text no longer does. */
  tree = null;
  syntaxError = null;
  history = new History();
  selected = INPUT;
  /** `{label, source}`, or null for the pipeline's own input. */
  chosenSample = null;
  limit = 100;
  /** The last preview and the last badges, each with the `text` that it is for. */
  view = null;
  lifting = null;
  previewing = false;

  #events = new EventTarget();
  #waiting = [];
  #working = null;

  constructor(project, catalog) {
    Object.assign(this, { project, catalog });
  }

  /** Listeners last until the page is unmounted, which aborts `mounted`. */
  on(names, listener, signal = this.mounted) {
    for (const name of names.split(" ")) {
      this.#events.addEventListener(name, (event) => listener(event.detail ?? {}), { signal });
    }
  }

  emit(name, detail) {
    this.#events.dispatchEvent(new CustomEvent(name, { detail }));
  }

  get unsaved() {
    return this.text !== this.savedText;
  }

  get steps() {
    return stepsOf(this.tree);
  }

  get sample() {
    return this.chosenSample ?? this.ownSample;
  }

  /** The pipeline's input, if that is a file. */
  get ownSample() {
    const input = at(this.tree, "input");
    const isFile = ["", "file"].includes(at(input, "type")?.text ?? "");
    const path = input && isFile && (at(input, "path") ?? at(input, "parameters", "path") ?? input);
    const label = path?.text || path?.items?.map((it) => it.text).join(", ");
    return label ? { label, source: { kind: "input" } } : null;
  }

  /** What every request that runs the pipeline says. */
  get request() {
    return { path: this.path, yaml: this.text, sample: this.sample?.source };
  }

  /** The error that keeps the pipeline from running, if one is known. */
  get error() {
    return this.syntaxError ?? this.view?.error;
  }

  /** The fields of the sample as it enters a step. */
  fieldsBefore(number) {
    const { steps = [], records } = this.view ?? {};
    const rows = steps[Math.min(number, steps.length) - 1]?.rows ?? [];
    return [
      ...new Set(rows.flatMap((row) => records[row.after]?.fields.map(([name]) => name) ?? [])),
    ];
  }

  async open(path) {
    await this.settled();
    const file = await api("GET", "api/designer/pipeline", { query: { path } });
    const savedText = file.revision ? file.text : STARTER;
    const text = file.path !== this.path && !savedText.trim() ? STARTER : savedText;
    if (file.path !== this.path) {
      Object.assign(this, {
        history: new History(),
        selected: INPUT,
        view: null,
        lifting: null,
        tree: null,
      });
    } else if (text !== this.text) {
      this.history.note(this.text);
    }
    Object.assign(this, { path: file.path, savedText, revision: file.revision });
    await this.#replace(text);
  }

  select(number) {
    this.selected = number;
    this.emit("select");
  }

  useSample(sample) {
    Object.assign(this, { chosenSample: sample, view: null, lifting: null });
    this.emit("sample");
  }

  /**
   * `edits` may be a function of the tree, called once earlier edits are in. Resolves to the error,
   * if any. `typing` is the control that is being typed in, and `select()` gives the step to show then.
   */
  edit(edits, { typing, select } = {}) {
    const last = this.#waiting.at(-1);
    if (typing && last?.typing === typing) return Object.assign(last, { edits }).done.promise;
    const job = { edits, typing, select, done: Promise.withResolvers() };
    this.#waiting.push(job);
    this.#working ??= this.#work();
    return job.done.promise;
  }

  /** The YAML view's own text. */
  type(text, control) {
    this.history.note(this.text, control);
    return this.#replace(text, control);
  }

  /** It takes its turn among the edits, or it would undo one that was made after it. */
  travel(backwards) {
    return this.edit(() => {
      this.text = this.history.travel(this.text, backwards);
      this.emit("text");
      return [];
    });
  }

  async settled() {
    while (this.#working) await this.#working;
  }

  #replace(text, typing) {
    this.text = text;
    this.emit("text");
    return this.edit([], { typing });
  }

  async #work() {
    let rebuild = false;
    const finished = [];
    for (let job; (job = this.#waiting.shift());) {
      const error = await this.#apply(job).catch((failure) => failure);
      if (error && (!job.typing || error instanceof Error)) toast(error);
      rebuild ||= !job.typing;
      finished.push([job, error]);
    }
    this.#working = null;
    if (this.selected !== OUTPUT) this.selected = Math.min(this.selected, this.steps.length);
    this.emit("outline", { rebuild });
    for (const [job, error] of finished) job.done.resolve(error);
  }

  async #apply(job) {
    const edits = typeof job.edits === "function" ? job.edits(this.tree) : job.edits;
    const text = this.text;
    const answer = await api("POST", "api/designer/edit", {
      body: { path: this.path, yaml: text, edits },
    });
    if (text !== this.text) return edits.length ? this.#apply(job) : null;
    if (edits.length && answer.error) return answer.error;
    this.syntaxError = answer.error;
    this.tree = answer.tree ?? this.tree;
    this.selected = job.select?.() ?? this.selected;
    if (edits.length && answer.text !== text) {
      this.history.note(text, job.typing);
      this.text = answer.text;
      this.emit("text");
    }
    return null;
  }
}
