// How old what is shown may be, and why: a word in the corner, and a banner unless all is well.
import { duration, exactly } from "../core/format.js";
import { connection, freshness } from "../core/live.js";
import { overdueSince } from "../core/loading.js";
import { linkTo } from "../core/route.js";
import { useStore } from "../core/store.js";
import { html, useEffect, useState } from "../core/ui.js";
import { Notice } from "./widgets.js";

/** By state: the word, its tone, and the reason where the server cannot give one. */
const STATES = {
  connecting: ["Connecting", ""],
  live: ["Live", "live"],
  catching_up: ["Catching up", "warn", "The server is catching up with Kafka."],
  kafka_down: ["Kafka is down", "bad"],
  no_worker: ["No worker", "bad"],
  workers_behind: ["Behind", "warn"],
  server_behind: ["Behind", "warn"],
  unknown: ["Lag unknown", "warn"],
  lost: ["Not live", "bad", "The server does not answer. This page keeps trying."],
  slow: ["Behind", "warn", "The server is slow to answer."],
};

/** Gives {state, reason, since}. All up to `since`, a time by this computer's clock, is known to be shown. */
export function useFreshness() {
  const [link, told, overdue] = [useStore(connection), useStore(freshness), useStore(overdueSince)];
  const state = link !== "open" ? link : told.state === "live" && overdue ? "slow" : told.state;
  const since = told.since && Math.min(told.since, overdue ?? Infinity);
  return { state, since, reason: STATES[state][2] ?? (link === "open" && told.reason) };
}

/** Draws again each second. */
function Age({ since }) {
  const [, tick] = useState();
  useEffect(() => {
    const timer = setInterval(() => tick({}), 1000);
    return () => clearInterval(timer);
  }, []);
  return duration(Math.max(1, Math.round((Date.now() - since) / 1000)));
}

const timeOf = (since) => exactly(new Date(since).toISOString());

export function Pulse() {
  const { state, since } = useFreshness();
  const [word, tone] = STATES[state];
  const title = since && `Current as of ${timeOf(since)}`;
  return html`<span class="pulse ${tone}" role="status" title=${title}>${word}</span>`;
}

export function Banner({ shown }) {
  const { state, since, reason } = useFreshness();
  const age = since
    ? html`What you see is as of ${timeOf(since)}<span aria-hidden="true">, <${Age} since=${since} /> ago</span>.`
    : "What you see may be out of date.";
  return html`
    <div class="banner" role="alert">
      ${
        shown &&
        reason &&
        html`
          <${Notice} tone=${STATES[state][1]} icon=${state === "catching_up" ? "loader-circle" : "plug-zap"}>
            <strong>${reason}</strong> ${age}${" "}
            ${state !== "lost" && html`<a href=${linkTo("health")}>See Health</a>`}
          <//>
        `
      }
    </div>
  `;
}
