// What is late, under its root causes.
import { count, number } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { linkTo, linkToNode, linkToRun } from "../core/route.js";
import { html } from "../core/ui.js";
import { Kind } from "../parts/icon.js";
import { LATE } from "../parts/lateness.js";
import { Owners } from "../parts/marks.js";
import { Listing } from "../parts/pager.js";
import { Loaded, State } from "../parts/states.js";
import { TimeField } from "../parts/time-field.js";
import { Ago, Asset, Badge, BlindSpots, ErrorText, firstLine, Sheet, Table } from "../parts/widgets.js";

const REFRESH = { live: false, everyMs: 10_000 };
const MOST_LISTED = 10;
const CAUSES = {
  failed: "failed",
  skipped: "was skipped",
  moved_nothing: "moved nothing",
  unfinished: "has not finished, and last reported",
  left_out: "ran without writing its dataset",
  never_came: "never came, and was expected",
};

const COLUMNS = {
  Dataset: (row) => html`<${Asset} node=${row} />`,
  Status: (row) => {
    const [tone, icon, text] = LATE[row.status];
    return html`<${Badge} tone=${tone} icon=${icon}>${text}<//><small>${remark(row)}</small>`;
  },
  Updated: ({ last_updated: time }) => time && html`<${Ago} time=${time} />`,
  Owner: ({ owners }) => html`<${Owners} names=${owners} />`,
};

function remark({ status, because_of: input, due_at: due, judged_by: rule, error }) {
  if (input)
    return [`${status === "stale" ? "Built from" : "Held up by"} ${input.name}`, firstLine(error)]
      .filter(Boolean)
      .join(" · ");
  const judged = rule === "rhythm" ? "by its own rhythm" : "as its steward expects";
  return status === "overdue" && html`Due <${Ago} time=${due} />, ${judged}`;
}

/** A download has a row for each dataset, with its cause. */
const datasetsOf = ({ datasets, more_datasets: _, ...cause }) => datasets.map((row) => ({ ...row, cause }));

export function Late({ params }) {
  const [at, cause] = [params.get("at"), params.get("cause")];
  return html`
    <${Sheet} title="Late" note=${cause ? "All that one cause holds up." : "By root cause, the widest first."}>
      <div class="filters">
        <${TimeField} label="As it was at" parameter="at" value=${at} />
        ${cause && html`<a class="pushed" href=${linkTo("late", { at })}>All causes</a>`}
      </div>
      ${cause ? html`<${OneCause} at=${at} id=${cause} />` : html`<${AllCauses} at=${at} />`}
    <//>
  `;
}

const AllCauses = ({ at }) => html`
  <${Listing}
    name="late"
    path="late"
    query=${{ at }}
    limit=${10}
    refresh=${REFRESH}
    saving=${{ query: { at, names: 100_000 }, rows: datasetsOf }}
  >
    ${(reply) => html`
      <${Judged} reply=${reply} none="Nothing is known to be late">
        ${reply.items.map(
          (cause) => html`<${Cause} key=${cause.id} cause=${cause}><${Nearest} cause=${cause} at=${at} /><//>`,
        )}
      <//>
    `}
  <//>
`;

const OneCause = ({ at, id }) => html`
  <${Loaded} from=${useApi("late", { at, cause_id: id }, REFRESH)}>
    ${(reply) => html`
      <${Judged} reply=${reply} none="This cause holds nothing up. Others may">
        ${reply.items.map((cause) => html`<${Cause} cause=${cause} />`)}
        <${Listing} name="late" path="late/datasets" query=${{ at, cause_id: id }} limit=${50} refresh=${REFRESH}>
          ${({ items }) => html`<${Table} label="Late" columns=${COLUMNS} rows=${items} />`}
        <//>
      <//>
    `}
  <//>
`;

/** No rows may also mean that nothing was judged. */
function Judged({ reply: { items, subject, blind_spots: spots }, none, children }) {
  if (!subject.at) {
    return html`
      <${State} icon="circle-question-mark" level="h2" title="Lateness cannot be judged just now">
        ${spots.map(({ message }) => html`<p>${message}.</p>`)}
      <//>
    `;
  }
  return html`
    ${items.length ? children : html`<${State} icon="circle-check" level="h2" title=${none} />`}
    <${BlindSpots} of=${spots} open=${!items.length} />
  `;
}

const totalOf = (cause) => cause.datasets.length + cause.more_datasets;

function Cause({ cause, children }) {
  const { job, run_id: run, error, owners, repaired_at: repaired } = cause;
  const failed = cause.kind === "failed";
  return html`
    <section class="card cause ${failed ? "grave" : ""}" aria-label=${job.name}>
      <header>
        <${Kind} icon=${failed ? "circle-x" : "hourglass"} />
        <div class="grows">
          <h2>
            <a href=${linkToNode({ ...job, type: "job" })}>${job.name}</a>
            ${" "}${CAUSES[cause.kind]} <${Ago} time=${cause.time} />
          </h2>
          <small>
            ${job.namespace} · ${owners.length ? html`owned by <${Owners} names=${owners} />` : "no owner"}
            ${" "}· holds up ${count(totalOf(cause), "dataset")}
            ${repaired && html` · made up for <${Ago} time=${repaired} />`}
          </small>
        </div>
        ${run && html`<a class="button" href=${linkToRun(job, run)}>See the run</a>`}
      </header>
      ${error && (failed ? html`<${ErrorText} text=${error} />` : html`<p class="muted">${error}</p>`)}
      ${children}
    </section>
  `;
}

const Nearest = ({ cause, at }) => html`
  <${Table} label="Held up by ${cause.job.name}" columns=${COLUMNS} rows=${cause.datasets.slice(0, MOST_LISTED)} />
  ${
    totalOf(cause) > MOST_LISTED &&
    html`<p><a href=${linkTo("late", { at, cause: cause.id })}>List all ${number(totalOf(cause))}</a></p>`
  }
`;
