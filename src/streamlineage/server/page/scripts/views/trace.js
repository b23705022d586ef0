// The runs behind a dataset at one time, or those that consumed it.
import { count, exactly, words } from "../core/format.js";
import { linkToNode, linkToRun, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { Icon } from "../parts/icon.js";
import { Listing } from "../parts/pager.js";
import { TimeField } from "../parts/time-field.js";
import { Asset, Badge, BlindSpots, Choice, firstLine, RunState, Sheet, Table } from "../parts/widgets.js";

const DEEPEST_INDENT = 12;
const RELATIONS = { wrote: "Written by", attempted: "Attempted by", read: "Read by" };

export function Trace({ params }) {
  const [namespace, name, at, run_id, forward] = ["namespace", "name", "at", "run_id", "forward"].map((each) =>
    params.get(each),
  );
  const ways = [
    ["Where it came from", linkWith({ forward: null, page: null }), !forward],
    ["What consumed it", linkWith({ forward: true, page: null }), Boolean(forward)],
  ];
  const note = run_id ? `As the run ${run_id} wrote it.` : at ? `As it was at ${at}.` : "As it is now.";
  return html`
    <${Sheet} title="Trace of ${name}" note=${note}>
      <div class="filters">
        <${Choice} label="Direction" of=${ways} />
        <${TimeField} label="As it was at" parameter="at" value=${at} also=${{ run_id: null }} />
        <a class="button pushed" href=${linkToNode({ type: "dataset", namespace, name })}>
          <${Icon} name="route" />Graph
        </a>
      </div>
      <${Listing}
        name="trace"
        path="trace"
        query=${{ namespace, name, at, run_id, forward }}
        limit=${100}
        refresh=${{ live: false, everyMs: 30_000 }}
      >
        ${(reply) => html`
          <${Table} label="Trace" columns=${COLUMNS} rows=${reply.items} />
          <${BlindSpots} of=${reply.blind_spots} />
        `}
      <//>
    <//>
  `;
}

const COLUMNS = {
  Dataset: (step) => html`
    <div class="branch">
      ${Array.from({ length: Math.min(step.depth, DEEPEST_INDENT) }, () => html`<span class="twig" />`)}
      <span class="unseen">At depth ${step.depth}: </span>
      <${Asset} node=${{ ...step, type: "dataset" }} note=${step.version && `version ${step.version}`} />
    </div>
  `,
  Run: ({ run, relation, operation }) =>
    run
      ? html`
          <span class="muted">${RELATIONS[relation]}</span>${" "}
          <a href=${linkToRun(run.job, run.run_id)}>${run.job.name}</a>
          <small>${exactly(run.last_event_time)}${run.code_version && ` · code ${run.code_version}`}</small>
        `
      : html`<span class="muted">${operation === "RENAME" ? "Renamed" : "No write is on record by then"}</span>`,
  Remarks: (step) => html`<${Remarks} ...${step} />`,
};

function Remarks({ run, relation, failed_checks: checks, row_count: rows, repeated, changes }) {
  const wrote = relation === "read" && run.outputs.map(({ name }) => name).join(", ");
  const why = run && run.outcome !== "succeeded" && firstLine(run.error ?? run.outcome_reason);
  const notes = [
    why,
    wrote && `to write ${wrote}`,
    rows !== null && count(rows, "row"),
    repeated && "followed elsewhere",
  ];
  return html`
    <span class="badges">
      ${run && run.outcome !== "succeeded" && html`<${RunState} run=${run} />`}
      ${run?.conflicting_outcomes && html`<${Badge} tone="bad">Conflicting outcomes<//>`}
      ${checks.map((check) => html`<${Badge} tone="bad" icon="circle-x">${check} failed<//>`)}
      ${changes.map(({ kind }) => html`<${Badge} tone="info" icon="pencil">${words(kind)} changed<//>`)}
    </span>
    ${changes.map(({ detail }) => html`<small>${detail}</small>`)}
    <small>${notes.filter(Boolean).join(" · ")}</small>
  `;
}
