// Whether the graph can be trusted: lag, completeness, holes in coverage, and the events that did not reach it.
import { count, duration, number, percent, sentence } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { linkTo } from "../core/route.js";
import { html } from "../core/ui.js";
import { Download } from "../parts/download.js";
import { useFreshness } from "../parts/freshness.js";
import { Trouble, Waiting } from "../parts/states.js";
import { Ago, Badge, Notice, useTitle } from "../parts/widgets.js";
import { Coverage } from "./coverage.js";
import { INCOMPLETE } from "./runs.js";
import { DeadLetters, RefusedPushes } from "./unused-events.js";

const CLASSES = { whole: "Whole", no_start: "No start", no_end: "No end", open: "Open" };

export function Health() {
  useTitle("Health");
  const { data: status, error } = useApi("status", {}, { everyMs: 3000, live: false });
  const { state } = useFreshness();
  if (!status) return error ? html`<${Trouble} error=${error} />` : html`<${Waiting} />`;
  const measured = status.backlog_measured_time;
  return html`
    <div class="sheet health">
      <header class="sheet-head">
        <h1>Health</h1>
        ${
          measured &&
          html`
            <span class="muted">
              Lag measured <${Ago} time=${measured} />
            </span>
          `
        }
      </header>
      <${Alarms} status=${status} />
      <dl class="tiles">
        ${tiles(status, state).map((tile) => html`<${Tile} ...${tile} />`)}
      </dl>
      ${status.namespaces.length > 0 && html`<${Completeness} status=${status} />`}
      ${status.refused_pushes !== null && html`<${RefusedPushes} /><${DeadLetters} />`}
      <${Coverage} />
    </div>
  `;
}

function Alarms({ status }) {
  const lost = status.input_records_lost;
  return [
    !status.ready && `The server is catching up. ${sentence(status.waiting_for ?? "wait a moment")}`,
    status.workers === 0 && html`Start a worker with <code>streamlineage run</code>.`,
    lost > 0 && `Kafka deleted ${count(lost, "event")} before a worker could process them.`,
  ].map((text) => text && html`<${Notice} tone="warn" icon="triangle-exclamation-point">${text}<//>`);
}

/** `state` is that of `useFreshness`. */
function tiles(status, state) {
  const { lag_records: lag, backlog_age_seconds: age, event_completeness: ratio, workers, runs } = status;
  const { dead_letters: dead, refused_pushes: refused } = status;
  const judged = runs && runs.whole + runs.no_start + runs.no_end;
  const unmeasured = lag === null || ["connecting", "lost", "slow", "kafka_down", "unknown"].includes(state);
  const unknown = (label) => ({ label, note: "It cannot be measured now", mark: ["warn", "Unknown"] });
  const withheld = refused === null && "Not available to your key";
  return [
    unmeasured
      ? unknown("Lag")
      : {
          label: "Lag",
          value: count(lag, "record"),
          note: lag ? `The oldest has waited ${duration(age)}` : "No event is waiting",
          mark:
            state === "live" ? ["good", "Current"] : state === "no_worker" ? ["bad", "Stopped"] : ["warn", "Behind"],
        },
    unmeasured
      ? unknown("Workers")
      : {
          label: "Workers",
          value: number(workers),
          note: "They turn events into edges",
          mark: !workers && ["bad", "Down"],
        },
    {
      label: "Completeness",
      value: ratio !== null && percent(ratio),
      note: judged ? `${number(runs.whole)} of ${count(judged, "run")} were whole` : "No run can be judged yet",
    },
    {
      label: "Dead letters",
      value: dead !== null && number(dead),
      note: withheld || (dead === null ? "They are being counted" : "Events that could not be used"),
      mark: dead > 0 && ["warn", "To look at"],
    },
    {
      label: "Refused pushes",
      value: refused !== null && number(refused),
      note: withheld || "Since this server started",
      mark: refused > 0 && ["warn", "To look at"],
    },
  ];
}

const Tile = ({ label, value, note, mark }) => html`
  <div class="card tile">
    <dt>
      ${label}${mark && html`<${Badge} tone=${mark[0]}>${mark[1]}<//>`}
    </dt>
    <dd>
      <strong>${value || "–"}</strong>
      <span class="muted">${note}</span>
    </dd>
  </div>
`;

const Figure = ({ kind, namespace, runs }) =>
  runs && INCOMPLETE[kind]
    ? html`<a class="opens" href=${linkTo("incomplete", { kind, namespace })}>${number(runs)}</a>`
    : number(runs);

const Completeness = ({ status }) => html`
  <section aria-labelledby="completeness">
    <h2 id="completeness">Completeness by namespace</h2>
    <p class="muted">A run is whole if both its start and its end were reported. Open runs are not judged.</p>
    <div class="card scrolls">
      <table class="table">
        <thead>
          <tr>
            <th>Namespace</th>
            ${Object.values(CLASSES).map((label) => html`<th class="figure">${label}</th>`)}
            <th class="figure">Completeness</th>
          </tr>
        </thead>
        <tbody>
          ${status.namespaces.map(
            ({ namespace, runs, event_completeness: ratio }) => html`
              <tr>
                <td><strong>${namespace}</strong></td>
                ${Object.keys(CLASSES).map(
                  (kind) => html`
                    <td class="figure"><${Figure} kind=${kind} namespace=${namespace} runs=${runs[kind]} /></td>
                  `,
                )}
                <td class="figure">
                  ${
                    ratio === null
                      ? "–"
                      : html`
                          <meter value=${ratio} aria-hidden="true" />
                          <span class="share">${percent(ratio)}</span>
                        `
                  }
                </td>
              </tr>
            `,
          )}
        </tbody>
      </table>
    </div>
    ${
      status.more_namespaces > 0 &&
      html`<p class="muted">And ${count(status.more_namespaces, "namespace")} that are no less complete.</p>`
    }
    <div class="pager"><${Download} name="completeness" items=${status.namespaces} /></div>
  </section>
`;
