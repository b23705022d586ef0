// The runs of a job and of its pipeline's jobs, or those that used a dataset, newest first by event time.
import { between, exactly } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { linkToRun, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { linkInPanel } from "../graph/address.js";
import { Listing } from "../parts/pager.js";
import { Loaded } from "../parts/states.js";
import { Badge, Choice, RunState } from "../parts/widgets.js";
import { Section } from "./parts.js";

const STATES = [
  ["All", null],
  ["Failed", "FAIL"],
  ["Running", "RUNNING"],
];
const named = ({ type, namespace, name }) => ({ type, namespace, name, members: true });

export const lengthOf = (run) => run.started_at && run.ended_at && between(run.started_at, run.ended_at);

/** A run may fail in any state, so that filter goes by the outcome. */
export const runFilter = (params) =>
  params.get("state") === "FAIL" ? { outcome: "failed" } : { state: params.get("state") };

export const RunFilter = ({ params }) => html`
  <${Choice}
    label="State"
    of=${STATES.map(([label, state]) => [label, linkWith({ state, page: null }), state === params.get("state")])}
  />
`;

export const Runs = ({ asset, params }) => html`
  <div><${RunFilter} params=${params} /></div>
  <${Listing} name="runs" path="runs" query=${{ ...named(asset), ...runFilter(params) }} limit=${20}>
    ${(reply) => html`<${RunList} asset=${asset} runs=${reply.items} />`}
  <//>
`;

export const LatestRuns = ({ asset }) => html`
  <${Section} title="Latest runs">
    <${Loaded} from=${useApi("runs", { ...named(asset), limit: 3 })}>
      ${(reply) => html`
        <${RunList} asset=${asset} runs=${reply.items} />
        ${reply.next_cursor && html`<a class="onward" href=${linkInPanel({ tab: "runs" })}>All runs</a>`}
      `}
    <//>
  <//>
`;

function RunList({ asset, runs }) {
  if (!runs.length) return html`<p class="muted">No such run is on record.</p>`;
  const isOwn = ({ job }) => asset.type === "job" && job.namespace === asset.namespace && job.name === asset.name;
  return html`
    <ol class="list runs" aria-label="Runs">
      ${runs.map(
        (run) => html`
          <li key=${JSON.stringify([run.job, run.run_id])}>
            <a
              class="line"
              href=${isOwn(run) ? linkWith({ tab: "runs", run: run.run_id }) : linkToRun(run.job, run.run_id)}
            >
              <span class="grows">
                <time>${exactly(run.timeline[0].event_time)}</time>
                <small>${[isOwn(run) ? run.run_id : run.job.name, lengthOf(run)].filter(Boolean).join(" · ")}</small>
              </span>
              ${run.conflicting_outcomes && html`<${Badge} tone="bad">Conflicting<//>`}
              <${RunState} run=${run} />
            </a>
          </li>
        `,
      )}
    </ol>
  `;
}
