// One result that comes from the service, and whether it still answers what the controls now ask.

export class Stage {
  /** The last result, which may be stale. */
  value = null;
  #problem = null;
  #wanted = null;
  #settled = null;
  #running = null;
  #onSettled;
  #mayAsk;

  constructor(onSettled, mayAsk) {
    this.#onSettled = onSettled;
    this.#mayAsk = mayAsk;
  }

  get #current() {
    return this.#wanted !== null && this.#wanted === this.#settled;
  }

  /** Whether `value` is for the present inputs. */
  get fresh() {
    return this.#current && !this.#problem;
  }

  /** Why the present inputs have no result, if they have failed. */
  get problem() {
    return this.#current ? this.#problem : null;
  }

  /** Why the last inputs had none, whether or not they are still wanted. */
  get lastProblem() {
    return this.#problem;
  }

  get busy() {
    return this.#running !== null;
  }

  /**
   * Want the result of `compute(signal)`, which `subject` and `detail` determine.
   *
   * A new subject cancels the work in hand. A new detail waits for it, so that a dragged λ makes
   * one request at a time. Without `compute`, the result has to wait for an earlier stage.
   */
  follow(subject, detail, compute) {
    const about = JSON.stringify(subject);
    this.#wanted = compute ? about + JSON.stringify(detail) : null;
    if (this.#running && this.#running.about !== about) {
      this.#running.controller.abort();
      this.#running = null;
    }
    if (compute && !this.#running && !this.#current && this.#mayAsk()) this.#run(about, this.#wanted, compute);
  }

  forgetProblem() {
    if (this.#problem) this.#settled = null;
  }

  async #run(about, inputs, compute) {
    const controller = new AbortController();
    this.#running = { about, controller };
    const [{ value, reason }] = await Promise.allSettled([compute(controller.signal)]);
    if (controller.signal.aborted) return;
    this.#running = null;
    this.#settled = inputs;
    this.#problem = reason ?? null;
    if (!reason) this.value = value;
    this.#onSettled();
  }
}
