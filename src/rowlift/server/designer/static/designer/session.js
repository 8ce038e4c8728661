// The open pipeline. Forms ask the server to edit its text, and read the outline of that text.
// Whatever a form shows that the text does not yet hold is in `pending`.
//
// Events: "text" (it changed), "pending" (that changed), "outline" (the edits are in, or wait for the
// server; `rebuild` unless only typing made the change), "file" (it was read or saved), "select",
// "sample" and "preview".

import { api } from "../lib/api.js";
import { toast } from "../lib/widgets.js";
import { History } from "./history.js";
import { Pending, labelOf } from "./pending.js";
import { Places, isWithin, samePath } from "./places.js";
import { Queue } from "./queue.js";
import { at, stepsOf } from "./tree.js";

export const INPUT = 0;
export const OUTPUT = Infinity;
const STARTER = "steps: []\n";
const OVERTAKEN = {
  message: "the text changed meanwhile, so that was not done",
  fix: "do it again",
};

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
  pending = new Pending();
  places = new Places();
  selected = INPUT;
  /** `{label, source}`, or null for the pipeline's own input. */
  chosenSample = null;
  limit = 100;
  /** The last preview and the last badges, each with the `text` that it is for. */
  view = null;
  lifting = null;
  previewing = false;

  #events = new EventTarget();
  #queue = new Queue((jobs) => this.#idle(jobs));
  /** The text that `tree` or `syntaxError` is about. */
  #outlined = null;
  /** The last box that was written: its `path`, the `text` that it left, and the `base` that it found. */
  #lastBox = null;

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
    return this.text !== this.savedText || this.pending.all.length > 0;
  }

  get isOutlined() {
    return this.#outlined === this.text;
  }

  /** Why the edits that wait cannot reach the server, if they cannot. */
  get interruption() {
    return this.#queue.interruption;
  }

  /** The pending values that are not simply on their way. */
  get stuck() {
    return this.pending.all.filter((it) => it.error || it.held || this.interruption);
  }

  get steps() {
    return stepsOf(this.tree);
  }

  get sample() {
    return this.chosenSample ?? this.ownSample;
  }

  /** The pipeline's input, if that is a file or a database. */
  get ownSample() {
    const input = at(this.tree, "input");
    const isFile = ["", "file"].includes(at(input, "type")?.text ?? "");
    const path = input && isFile && (at(input, "path") ?? at(input, "parameters", "path") ?? input);
    const setting = (name) => !isFile && (at(input, name) ?? at(input, "parameters", name))?.text;
    const rows = (setting("url") || setting("path")) && (setting("table") || setting("query"));
    const label = rows || path?.text || path?.items?.map((it) => it.text).join(", ");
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

  /** The fields of the sample as it enters a step, and the paths within them. */
  fieldsBefore(number) {
    const steps = this.view?.steps ?? [];
    return steps[Math.min(number, steps.length) - 1]?.paths ?? [];
  }

  async open(path) {
    await this.load(await api("GET", "api/designer/pipeline", { query: { path } }));
  }

  /** Replaces the text, and whatever is pending, with a file that has been read. */
  load(file) {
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
      this.#outlined = null;
    } else if (text !== this.text) {
      this.history.note(this.text);
    }
    this.pending = new Pending();
    this.onDisk({ ...file, text: savedText });
    this.#replace(text, { rebuild: true });
    return this.settled();
  }

  /** Notes what the file holds. */
  onDisk({ path, text, revision }) {
    Object.assign(this, { path, savedText: text, revision });
    this.emit("file");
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
   * A change that no box stands for, such as deleting a step. `edits` may be a function of the tree,
   * called once earlier edits are in. `select()` gives the step to show then. Resolves to the error,
   * if any, which has been shown.
   */
  async edit(edits, { select } = {}) {
    const run = async () => {
      const made = typeof edits === "function" ? edits(this.tree) : edits;
      const error = await this.#apply(made, this);
      if (error) return error;
      // The boxes within a part that was replaced, such as a destination's parameters, are gone.
      const replaced = made.filter(({ op }) => op === "set" || op === "unset");
      for (const entry of this.pending.all)
        if (entry.error && replaced.some(({ path }) => isWithin(entry.place(), path)))
          this.pending.detach(entry);
      this.selected = select?.() ?? this.selected;
      return null;
    };
    const error = await this.#queue.add({ run, rebuild: true });
    if (error) toast(error);
    return error;
  }

  /** A box has a new value. `entry` is as pending.js describes. */
  enter(entry) {
    this.pending.put(entry);
    if (!entry.held) this.#send(entry);
    this.emit("pending");
  }

  /** Sends the values that were held until their boxes were left. */
  release() {
    for (const entry of this.pending.all) if (entry.held) this.#send(entry);
  }

  discard(entry) {
    this.pending.delete(entry);
    this.emit("pending");
    // The form is drawn after any edit that is under way, since that may be this entry's.
    this.#queue.add({ run: async () => null, rebuild: true });
  }

  /** The YAML view's own text. */
  type(text) {
    this.history.note(this.text, "the YAML view");
    this.#replace(text, { rebuild: false });
  }

  /** It takes its turn among the edits, or it would undo one that was made after it. */
  async travel(backwards) {
    const run = async () => {
      if (backwards && this.stuck.length) this.discard(this.stuck.at(-1));
      else this.#replace(this.history.travel(this.text, backwards), { rebuild: true });
      // The edits that were asked for after it need the outline of its text.
      if (!this.interruption) return this.#outline();
    };
    await (this.interruption ? run() : this.#queue.add({ run }));
  }

  /** Tries at once the edits that wait for the server. */
  resume() {
    this.#queue.resume();
  }

  settled() {
    return this.#queue.settled();
  }

  /** Resolves once the text holds all that the forms show, and otherwise throws the reason. */
  async flushed() {
    this.release();
    this.resume();
    await this.settled();
    const entry = this.pending.all[0];
    if (!entry) return;
    const { message, fix } = entry.error ?? this.interruption;
    throw { message: `${labelOf(entry)} is not in the pipeline's text: ${message}`, fix };
  }

  #replace(text, { rebuild }) {
    if (text !== this.text) for (const entry of this.stuck) this.pending.detach(entry);
    this.text = text;
    this.emit("text");
    this.#queue.add({ run: () => this.#outline(), waits: true, rebuild });
  }

  #send(entry) {
    entry.held = false;
    this.#queue.add({ run: () => this.#write(entry), waits: true, rebuild: !entry.typing });
  }

  /**
   * Each value of a box is applied to the text as it was before the first. So a value that is only
   * passed through, as an empty one is on the way from 8 to 9, leaves no trace in the file.
   */
  async #write(entry) {
    const path = entry.place();
    if (this.pending.at(path) !== entry) return;
    const last = this.#lastBox;
    const again = samePath(last?.path, path) && last.text === this.text;
    const base = again ? last.base : { text: this.text, tree: this.tree };
    const burst = entry.typing && JSON.stringify(path);
    const error = await this.#apply(entry.edits(base.tree), base, burst);
    if (error) {
      entry.error ??= error;
    } else {
      this.#lastBox = { path, base, text: this.text };
      this.pending.delete(entry);
    }
    this.emit("pending");
  }

  async #apply(edits, base, burst) {
    const before = this.text;
    const { text, tree, error } = await this.#ask(base.text, edits);
    if (error) return error;
    if (before !== this.text) return OVERTAKEN;
    this.places.note(edits);
    Object.assign(this, { text, tree, syntaxError: null });
    this.#outlined = text;
    if (text !== before) {
      this.history.note(before, burst);
      this.emit("text");
    }
    return null;
  }

  async #outline() {
    if (this.isOutlined) return;
    const { text } = this;
    const { tree = this.tree, error } = await this.#ask(text, []);
    Object.assign(this, { tree, syntaxError: error });
    this.#outlined = text;
  }

  /** Throws only if asking again may succeed. */
  #ask(yaml, edits) {
    const body = { path: this.path, yaml, edits };
    return api("POST", "api/designer/edit", { body }).catch((error) =>
      error.transient ? Promise.reject(error) : { error },
    );
  }

  #idle(jobs) {
    if (this.selected !== OUTPUT) this.selected = Math.min(this.selected, this.steps.length);
    this.emit("outline", { rebuild: jobs.some((job) => job.rebuild) });
  }
}
