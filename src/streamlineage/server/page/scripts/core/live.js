// Follows the server's changes. Views load again when `revision` rises, so a missed event loses nothing.
import { request } from "./api.js";
import { Store } from "./store.js";

const RETRY_MS = [300, 1000, 2000, 4000];
/** The server sends its freshness every 3 s. */
const SILENCE_MS = 12_000;
const ROUTINE_MS = 2000;

export const revision = new Store(0);
/** connecting, open, catching_up or lost. */
export const connection = new Store("connecting");
/** What the server last said of its answers: {state, reason, since}. */
export const freshness = new Store({});

let routineTimer;

function rise() {
  routineTimer = clearTimeout(routineTimer);
  revision.set(revision.value + 1);
}

/** Returns a function that stops it. A hidden tab lets go, since a browser allows a server only six connections. */
export function followChanges() {
  let stop;
  const restart = () => {
    stop?.abort();
    stop = new AbortController();
    connection.set("connecting");
    if (!document.hidden) stayConnected(stop.signal);
  };
  document.addEventListener("visibilitychange", restart);
  restart();
  return () => {
    document.removeEventListener("visibilitychange", restart);
    stop.abort();
    connection.set("connecting");
  };
}

async function stayConnected(signal) {
  for (let failures = 0; !signal.aborted; failures++) {
    const error = await listen(signal).catch((error) => error);
    if (signal.aborted) return;
    if (connection.value === "open") failures = 0;
    // A stream that merely ended, as at a proxy's time limit, gets one try before the page cries out.
    const isLost = failures || error?.status || error?.name === "AbortError";
    connection.set(error?.status === 503 ? "catching_up" : isLost ? "lost" : "connecting");
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS[Math.min(failures, RETRY_MS.length - 1)]));
  }
}

/** Reads the stream with fetch, because EventSource cannot send a key. */
async function listen(signal) {
  const silent = new AbortController();
  const watch = () => setTimeout(() => silent.abort(), SILENCE_MS);
  let [watchdog, unread] = [watch(), ""];
  try {
    const reply = await request("changes", { freshness: true }, { signal: AbortSignal.any([signal, silent.signal]) });
    const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
    for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
      clearTimeout(watchdog);
      watchdog = watch();
      const events = (unread + chunk.value).split(/\r?\n\r?\n/);
      unread = events.pop();
      const news = events.filter((event) => /^event: ?(?!\s|heartbeat|freshness)/m.test(event));
      const told = events.findLast((event) => /^event: ?freshness/m.test(event));
      if (told) noteFreshness(JSON.parse(/^data:(.*)$/m.exec(told)[1]));
      if (news.some((event) => !event.includes('"routine":true'))) rise();
      else if (news.length) routineTimer ??= setTimeout(rise, ROUTINE_MS);
    }
  } finally {
    clearTimeout(watchdog);
  }
}

/** It goes by the age and not by the time, since this computer's clock may be wrong. */
function noteFreshness({ state, reason, age_seconds: age }) {
  freshness.set({ state, reason, since: age === null ? null : Date.now() - 1000 * age });
  connection.set("open");
}
