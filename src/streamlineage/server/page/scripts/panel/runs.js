// The runs of a job, or those that used a dataset, newest first by event time.
import { between, exactly } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { linkToNode, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { linkInPanel } from "../graph/address.js";
import { pageOf, Pager } from "../parts/pager.js";
import { Loaded } from "../parts/states.js";
import { Badge, Choice, RunState } from "../parts/widgets.js";
import { Section } from "./parts.js";

const STATES = [
  ["All", null],
  ["Failed", "FAIL"],
  ["Running", "RUNNING"],
];
const filterFor = (state) => (state === "FAIL" ? { outcome: "failed" } : { state });
const named = ({ type, namespace, name }) => ({ type, namespace, name });

export const linkToRun = (job, run) => linkToNode({ ...job, type: "job" }, { tab: "runs", run });

export const lengthOf = (run) => run.started_at && run.ended_at && between(run.started_at, run.ended_at);

export function Runs({ asset, params }) {
  const [page, state] = [pageOf("page", 20), params.get("state")];
  return html`
    <div>
      <${Choice}
        label="State"
        of=${STATES.map(([label, each]) => [label, linkWith({ state: each, page: null }), each === state])}
      />
    </div>
    <${Loaded} from=${useApi("runs", { ...named(asset), ...filterFor(state), ...page.query })}>
      ${(reply, loading) => html`
        <div>
          <${RunList} asset=${asset} runs=${reply.items} />
          <${Pager} page=${page} reply=${reply} loading=${loading} />
        </div>
      `}
    <//>
  `;
}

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
  const ofJob = asset.type === "job";
  return html`
    <ol class="list runs" aria-label="Runs">
      ${runs.map(
        (run) => html`
          <li key=${JSON.stringify([run.job, run.run_id])}>
            <a
              class="line"
              href=${ofJob ? linkWith({ tab: "runs", run: run.run_id }) : linkToRun(run.job, run.run_id)}
            >
              <span class="grows">
                <time>${exactly(run.timeline[0].event_time)}</time>
                <small>${[ofJob ? run.run_id : run.job.name, lengthOf(run)].filter(Boolean).join(" · ")}</small>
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
