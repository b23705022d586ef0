// The runs of all jobs, and those behind one of Health's figures.
import { count, exactly } from "../core/format.js";
import { linkTo, linkToNode, linkToRun, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { lengthOf, runFilter, RunFilter } from "../panel/runs.js";
import { Listing } from "../parts/pager.js";
import { Asset, Choice, firstLine, RunState, Sheet, Table } from "../parts/widgets.js";

const REFRESH = { live: false, everyMs: 10_000 };
export const INCOMPLETE = {
  no_start: ["No start", "These runs reported an end, and no start."],
  no_end: ["No end", "These runs reported no end, and have been silent for too long."],
  open: ["Open", "These runs have not ended yet, and are not judged."],
};

const Run = ({ run }) => html`
  <a href=${linkToRun(run.job, run.run_id)}><time>${exactly(run.timeline.at(-1).event_time)}</time></a>
  <small>${[run.run_id, lengthOf(run)].filter(Boolean).join(" · ")}</small>
`;

const COLUMNS = {
  Job: (run) => html`<${Asset} node=${{ ...run.job, type: "job" }} />`,
  "Last event": (run) => html`<${Run} run=${run} />`,
  Outcome: (run) => html`<${RunState} run=${run} /><small>${firstLine(run.error ?? run.outcome_reason)}</small>`,
};

export const AllRuns = ({ params }) => html`
  <${Sheet} title="Runs" note="The one with the newest event comes first.">
    <div class="filters"><${RunFilter} params=${params} /></div>
    <${Listing} name="runs" path="runs" query=${runFilter(params)} refresh=${REFRESH}>
      ${(reply) => html`
        <${Table} label="Runs" columns=${COLUMNS} rows=${reply.items} none="No such run is on record." />
      `}
    <//>
  <//>
`;

export function IncompleteRuns({ params }) {
  const kind = Object.hasOwn(INCOMPLETE, params.get("kind")) ? params.get("kind") : "no_start";
  const namespace = params.get("namespace");
  const kinds = Object.entries(INCOMPLETE).map(([each, [label]]) => [
    label,
    linkWith({ kind: each, page: null }),
    each === kind,
  ]);
  return html`
    <${Sheet} title="Incomplete runs${namespace ? ` in ${namespace}` : ""}" note=${INCOMPLETE[kind][1]}>
      <div class="filters">
        <${Choice} label="What is missing" of=${kinds} />
        <a href=${linkTo("health")}>Back to Health</a>
      </div>
      <${Listing} name="runs" path="incomplete-runs" query=${{ kind, namespace }} limit=${50} refresh=${REFRESH}>
        ${({ items }) => html`
          <div class="card rows">
            ${[...Map.groupBy(items, (run) => linkToNode(run.job)).values()].map(
              (runs) => html`<${OfJob} runs=${runs} />`,
            )}
            ${!items.length && html`<p class="muted">There are none.</p>`}
          </div>
        `}
      <//>
    <//>
  `;
}

const OfJob = ({ runs }) => html`
  <section class="of-job" aria-label=${runs[0].job.name}>
    <${Asset} node=${{ ...runs[0].job, type: "job" }} note=${count(runs[0].of_job, "run")} />
    <ul class="lines">
      ${runs.map(
        (run) => html`<li><span class="grows"><${Run} run=${run} /></span><span><${RunState} run=${run} /></span></li>`,
      )}
    </ul>
  </section>
`;
