// Keeps a component's data current: it is loaded again when the graph changes, and after an outage.
import { get } from "./api.js";
import { revision } from "./live.js";
import { Store } from "./store.js";
import { useLayoutEffect, useState } from "./ui.js";

const RETRY_MS = 2000;
const QUICKEST_MS = 400;
const PATIENCE_MS = 15_000;

/** When the oldest data on show was loaded, of that which could not be loaded again in time. Otherwise null. */
export const overdueSince = new Store(null);
const overdue = new Map();

function noteOverdue(loader, since) {
  if (since) overdue.set(loader, since);
  else overdue.delete(loader);
  overdueSince.set(overdue.size ? Math.min(...overdue.values()) : null);
}

/**
 * Gives {data, error, loading}. `load` is handed a function like `get`, and runs afresh when `identity` changes.
 * One question's answer must not pass for another's, so the earlier data stays meanwhile only if the `subject` is the
 * same. It also stays through an outage. `everyMs` also loads by the clock, and `live: false` by the clock alone.
 */
export function useLoaded(identity, load, { everyMs = 60_000, live = true, subject = identity } = {}) {
  const [state, setState] = useState({});
  useLayoutEffect(() => {
    const stop = new AbortController();
    keepLoading(load, everyMs, live, stop.signal, (result) =>
      setState((old) => ({
        data: old.identity === identity && result.error?.passes ? old.data : undefined,
        ...result,
        identity,
        subject,
      })),
    );
    return () => {
      stop.abort();
      noteOverdue(stop.signal, null);
    };
  }, [identity]);
  const loading = state.identity !== identity;
  return {
    data: state.subject === subject ? state.data : undefined,
    error: loading ? undefined : state.error,
    loading,
  };
}

/** The pages of one list have the same subject. */
export const useApi = (path, params = {}, options) =>
  useLoaded(JSON.stringify([path, params]), (get) => get(path, params), {
    subject: JSON.stringify([path, { ...params, cursor: null }]),
    ...options,
  });

async function keepLoading(load, everyMs, live, signal, report) {
  for (let loadedAt; !signal.aborted; ) {
    const [seen, began] = [revision.value, performance.now()];
    const patience = setTimeout(() => noteOverdue(signal, loadedAt), PATIENCE_MS);
    const result = await load((path, params) => get(path, params, { signal })).then(
      (data) => ({ data }),
      (error) => ({ error }),
    );
    clearTimeout(patience);
    if (signal.aborted) return;
    noteOverdue(signal, result.error?.passes && loadedAt);
    if (!result.error?.passes) loadedAt = result.data && Date.now();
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
