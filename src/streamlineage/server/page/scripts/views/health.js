// Whether the graph can be trusted: lag, completeness, holes in coverage, and dead letters.
import { count, duration, number, percent, sentence } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { html } from "../core/ui.js";
import { Trouble, Waiting } from "../parts/states.js";
import { Ago, Badge, Notice, useTitle } from "../parts/widgets.js";
import { Coverage } from "./coverage.js";
import { DeadLetters } from "./dead-letters.js";

const BEHIND_SECONDS = 60;
const CLASSES = { whole: "Whole", no_start: "No start", no_end: "No end", open: "Open" };

export function Health() {
  useTitle("Health");
  const { data: status, error } = useApi("status", {}, { everyMs: 3000, live: false });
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
        ${tiles(status).map((tile) => html`<${Tile} ...${tile} />`)}
      </dl>
      ${status.namespaces.length > 0 && html`<${Completeness} status=${status} />`}
      <${Coverage} />
      ${status.dead_letters !== null && html`<${DeadLetters} />`}
    </div>
  `;
}

function Alarms({ status }) {
  const lost = status.input_records_lost;
  return [
    status.kafka_reachable === false && "The server cannot reach Kafka, so the graph may be out of date.",
    !status.ready && `The server is catching up. ${sentence(status.waiting_for ?? "wait a moment")}`,
    status.workers === 0 &&
      html`
        No worker is running, so new events do not reach the graph. Start one with <code>streamlineage run</code>.
      `,
    lost > 0 && `Kafka deleted ${count(lost, "event")} before a worker could process them.`,
  ].map((text) => text && html`<${Notice} tone="warn" icon="triangle-exclamation-point">${text}<//>`);
}

function tiles(status) {
  const {
    lag_records: lag,
    backlog_age_seconds: age,
    event_completeness: ratio,
    workers,
    runs,
    dead_letters: dead,
  } = status;
  const judged = runs && runs.whole + runs.no_start + runs.no_end;
  return [
    {
      label: "Lag",
      value: lag !== null && count(lag, "record"),
      note:
        lag === null
          ? "Not measured"
          : lag
            ? `The oldest has waited ${duration(age ?? 0)}`
            : "Every event has been processed",
      mark: status.kafka_reachable && lag !== null && (age > BEHIND_SECONDS ? ["warn", "Behind"] : ["good", "Current"]),
    },
    {
      label: "Workers",
      value: workers !== null && number(workers),
      note: workers === null ? "Not measured" : "They turn events into edges",
      mark: workers === 0 && ["bad", "Down"],
    },
    {
      label: "Completeness",
      value: ratio !== null && percent(ratio),
      note: judged ? `${number(runs.whole)} of ${count(judged, "run")} were whole` : "No run can be judged yet",
    },
    {
      label: "Dead letters",
      value: dead !== null && number(dead),
      note: dead === null ? "Not available" : `${dead === 1 ? "Event" : "Events"} that could not be used`,
      mark: dead > 0 && ["warn", "To look at"],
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
                ${Object.keys(CLASSES).map((name) => html`<td class="figure">${number(runs[name])}</td>`)}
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
  </section>
`;
