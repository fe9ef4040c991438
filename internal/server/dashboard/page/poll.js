// Repeats a request at a modest pace, and only while someone can see the answer.

/**
 * Runs work, then waits the milliseconds that it returns, until the signal ends. One run is under way at a time.
 * @param {AbortSignal} signal
 * @param {() => Promise<number>} work
 * @param {(error: unknown) => void} failed
 */
export async function poll(signal, work, failed) {
  const afterFailure = 2000;
  while (!signal.aborted) {
    if (document.hidden) {
      await new Promise((resolve) => document.addEventListener("visibilitychange", resolve, { once: true, signal }));
      continue;
    }
    const pause = await work().catch((error) => {
      if (!signal.aborted) failed(error);
      return afterFailure;
    });
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}
