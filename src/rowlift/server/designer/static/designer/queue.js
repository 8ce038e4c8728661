// Runs the jobs that change the text one at a time, in the order in which they were asked for.

const RETRY_MILLISECONDS = 1000;

export class Queue {
  /** The failure that keeps the first job from reaching the server, or null. */
  interruption = null;

  #jobs = [];
  #working = null;
  #timer;

  /** `onidle(jobs)` is called with those that have ended, whenever no more can be run. */
  constructor(onidle) {
    this.onidle = onidle;
  }

  /**
   * Resolves to what `job.run()` gives or throws. While the server cannot be reached, a job that
   * `waits` keeps its turn and is tried again, and any other ends with the failure.
   */
  add(job) {
    const { promise, resolve } = Promise.withResolvers();
    this.#jobs.push({ ...job, resolve });
    this.resume();
    return promise;
  }

  resume() {
    clearTimeout(this.#timer);
    // A job may add another, so none starts before `working` is set.
    if (this.#jobs.length) this.#working ??= Promise.resolve().then(() => this.#work());
  }

  /** Resolves once every job has ended, or those that are left wait for the server. */
  async settled() {
    while (this.#working) await this.#working;
  }

  async #work() {
    const ended = new Map();
    let interruption = null;
    while (this.#jobs.length && !interruption) {
      const result = await this.#jobs[0].run().catch((failure) => failure);
      if (result?.transient) interruption = result;
      else ended.set(this.#jobs.shift(), result);
    }
    for (const job of this.#jobs) if (!job.waits) ended.set(job, interruption);
    this.#jobs = this.#jobs.filter((job) => job.waits);
    this.interruption = this.#jobs.length ? interruption : null;
    // After a 401 only a new sign-in helps, and that resumes the queue.
    if (this.interruption && interruption.status !== 401)
      this.#timer = setTimeout(() => this.resume(), RETRY_MILLISECONDS);
    this.#working = null;
    this.onidle([...ended.keys()]);
    for (const [job, result] of ended) job.resolve(result);
  }
}
