// Repeats a request for as long as someone can see its result.

const PAUSE_MILLISECONDS = 2000;
const TIMEOUT_MILLISECONDS = 15_000;

/**
 * Calls `tick(signal)`, one at a time, and `rest()` on going out of sight: in a background tab,
 * behind the sign-in form, or for good. A tick that takes too long is aborted with a TimeoutError.
 */
export function poll(element, tick, rest) {
  let timer, running;
  let onScreen = false;

  async function now() {
    clearTimeout(timer);
    running?.abort();
    if (!onScreen || document.hidden) return rest();
    const { signal } = (running = new AbortController());
    await tick(AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MILLISECONDS)]));
    if (!signal.aborted) timer = setTimeout(now, PAUSE_MILLISECONDS);
  }

  const observer = new IntersectionObserver((entries) => {
    onScreen = entries.at(-1).isIntersecting;
    now();
  });
  observer.observe(element);
  document.addEventListener("visibilitychange", now);

  function stop() {
    observer.disconnect();
    document.removeEventListener("visibilitychange", now);
    onScreen = false;
    now();
  }

  return { now, stop };
}
