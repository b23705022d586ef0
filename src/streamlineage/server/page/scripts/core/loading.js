// Keeps a component's data current: it is loaded again when the graph changes, and after an outage.
import { get } from "./api.js";
import { revision } from "./live.js";
import { useLayoutEffect, useState } from "./ui.js";

const RETRY_MS = 2000;
const QUICKEST_MS = 400;

/**
 * Gives {data, error, loading}. `load` is handed a function like `get`, and runs afresh when `identity` changes.
 * The earlier data stays while it does, and through an outage. `everyMs` also loads by the clock,
 * and `live: false` by the clock alone.
 */
export function useLoaded(identity, load, { everyMs = 60_000, live = true } = {}) {
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    const stop = new AbortController();
    keepLoading(load, everyMs, live, stop.signal, (result) =>
      setState((old) => ({
        data: old.identity === identity && result.error?.passes ? old.data : undefined,
        ...result,
        identity,
      })),
    );
    return () => stop.abort();
  }, [identity]);
  const loading = state.identity !== identity;
  return { data: state.data, error: loading ? undefined : state.error, loading };
}

export const useApi = (path, params = {}, options) =>
  useLoaded(JSON.stringify([path, params]), (get) => get(path, params), options);

async function keepLoading(load, everyMs, live, signal, report) {
  while (!signal.aborted) {
    const [seen, began] = [revision.value, performance.now()];
    const result = await load((path, params) => get(path, params, { signal })).then(
      (data) => ({ data }),
      (error) => ({ error }),
    );
    if (signal.aborted) return;
    report(result);
    // However fast events arrive, a page asks for at most a fifth of the server's time.
    const rest = pause(Math.min(Math.max(QUICKEST_MS, 4 * (performance.now() - began)), 10_000));
    const mostMs = result.error?.passes ? RETRY_MS : everyMs;
    if (!live) await pause(mostMs);
    else if (revision.value === seen) await nextChange(mostMs, signal);
    while (document.hidden && !signal.aborted) await nextChange(RETRY_MS, signal);
    await rest;
  }
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function nextChange(mostMs, signal) {
  return new Promise((resolve) => {
    const finish = () => {
      clearTimeout(timer);
      stopListening();
      signal.removeEventListener("abort", finish);
      resolve();
    };
    const timer = setTimeout(finish, mostMs);
    const stopListening = revision.listen(finish);
    signal.addEventListener("abort", finish);
  });
}
