// The holes in the graph, by check.
import { count, number, percent, words } from "../core/format.js";
import { useLoaded } from "../core/loading.js";
import { linkToNode } from "../core/route.js";
import { html } from "../core/ui.js";
import { Download } from "../parts/download.js";
import { Loaded } from "../parts/states.js";
import { Ago, Badge, BlindSpots, Disclosure } from "../parts/widgets.js";

const MOST_ROWS = 2000;
const CHECKS = {
  expected_jobs: "Expected jobs report",
  runs_with_datasets: "Runs name their datasets",
  active_jobs: "Jobs keep their rhythm",
  active_producers: "Producers keep their rhythm",
  written_datasets: "Datasets that are read have a writer",
  two_sided_jobs: "Jobs both read and write",
  column_lineage: "Writes have column lineage",
  tagged_columns: "Tagged columns can be followed",
  exercised_edges: "Declared edges are seen in runs",
  declared_edges: "Observed edges are declared",
  settled_jobs: "Events settle a job's lineage",
  paired_jobs: "Jobs say which read feeds which write",
  plausible_times: "Deciding runs are not dated in the future",
};

const LEADS_TO = {
  active_jobs: "job",
  written_datasets: "dataset",
  two_sided_jobs: "job",
  column_lineage: "job",
  exercised_edges: "job",
  declared_edges: "job",
  settled_jobs: "job",
  paired_jobs: "job",
  plausible_times: "job",
};

async function load(get) {
  const reply = await get("coverage", { limit: 200 });
  while (reply.next_cursor && reply.items.length < MOST_ROWS) {
    const more = await get("coverage", { limit: 200, cursor: reply.next_cursor });
    reply.items.push(...more.items);
    reply.next_cursor = more.next_cursor;
  }
  return reply;
}

function holesFirst(items) {
  const isWhole = ([, rows]) => rows.every((row) => !row.missing);
  return [...Map.groupBy(items, (row) => row.check)].sort((one, other) => isWhole(one) - isWhole(other));
}

const holesOf = ({ check, namespace, producer, gaps }) => gaps.map((gap) => ({ check, namespace, producer, ...gap }));

export const Coverage = () => html`
  <section aria-labelledby="coverage">
    <h2 id="coverage">Coverage holes</h2>
    <${Loaded} from=${useLoaded("coverage", load, { everyMs: 15_000, live: false })}>
      ${(reply) => html`
        <p class="muted">
          What the graph may be missing, measured <${Ago} time=${reply.measured_time} />
          . Not every hole is a fault: a true source has no writer.
        </p>
        <div class="card rows">
          ${holesFirst(reply.items).map(([check, rows]) => html`<${Check} key=${check} check=${check} rows=${rows} />`)}
          ${!reply.items.length && html`<p class="muted">There was nothing to check.</p>`}
        </div>
        ${
          reply.next_cursor &&
          html`
            <p class="muted">
              These are ${number(reply.items.length)} of ${count(reply.total, "row")}.${" "}
              <code>streamlineage coverage</code> lists all.
            </p>
          `
        }
        <${BlindSpots} of=${reply.blind_spots} />
        <div class="pager">
          <${Download} name="coverage-holes" path="coverage" query=${{ names: 100_000 }} rows=${holesOf} />
        </div>
      `}
    <//>
  </section>
`;

function Check({ check, rows }) {
  const [checked, missing] = ["checked", "missing"].map((field) => rows.reduce((sum, row) => sum + row[field], 0));
  const ratio = 1 - missing / checked;
  const summary = html`
    <strong class="grows">${CHECKS[check] ?? words(check)}</strong>
    <${Badge} tone=${missing ? "warn" : "good"}>${missing ? count(missing, "hole") : "No holes"}<//>
    <span class="figure">
      <meter value=${ratio} aria-hidden="true" />
      <span class="share">${percent(ratio)}</span>
    </span>
  `;
  return html`
    <${Disclosure} id=${check} summary=${summary}>
      ${!missing && html`<p class="muted">${number(checked)} checked, and none missing.</p>`}
      ${rows.filter((row) => row.missing).map((row) => html`<${Gaps} row=${row} />`)}
    <//>
  `;
}

/** The name of an edge begins with its job's. */
function nameOf({ check, namespace }, { name }) {
  const type = LEADS_TO[check];
  return type ? html`<a href=${linkToNode({ type, namespace, name: name.split(/ (?:->|<-) /)[0] })}>${name}</a>` : name;
}

const Gaps = ({ row }) => html`
  <div class="gaps">
    <h3>
      ${row.namespace}${" "}
      <span class="muted">· from ${row.producer} · ${number(row.missing)} of ${number(row.checked)}</span>
    </h3>
    <ul>
      ${row.gaps.map(
        (gap) => html`
          <li>
            <span>${nameOf(row, gap)}</span>
            <span class="muted">${gap.problem}</span>
          </li>
        `,
      )}
      ${row.more_gaps > 0 && html`<li class="muted">and ${number(row.more_gaps)} more</li>`}
    </ul>
  </div>
`;
