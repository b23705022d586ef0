// The net changes of the whole graph since a time.
import { exactly } from "../core/format.js";
import { linkToNode, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { justBefore, What, Why } from "../parts/changes.js";
import { Listing } from "../parts/pager.js";
import { TimeField } from "../parts/time-field.js";
import { Asset, BlindSpots, Choice, Sheet, Table } from "../parts/widgets.js";

const PERIODS = { "1d": "A day", "7d": "A week", "30d": "30 days" };

function end(change, type) {
  const node = change[type] && { ...change[type], type };
  return node && html`<${Asset} node=${node} href=${linkToNode(node, { at: justBefore(change), tab: "history" })} />`;
}

const COLUMNS = {
  When: (change) => html`<time>${exactly(change.time)}</time><small><${Why} change=${change} /></small>`,
  Change: (change) => html`<${What} change=${change} /><small>${change.detail}</small>`,
  Job: (change) => end(change, "job"),
  Dataset: (change) => end(change, "dataset"),
};

export function History({ params }) {
  const [since, until] = [params.get("since") ?? "1d", params.get("until")];
  // A link may give any period, and the view must say which it shows.
  const isTime = /^\d{4}-/.test(since);
  const offered = isTime ? PERIODS : { ...PERIODS, [since]: PERIODS[since] ?? since };
  const periods = Object.entries(offered).map(([each, label]) => [
    label,
    linkWith({ since: each, until: null, page: null }),
    each === since,
  ]);
  return html`
    <${Sheet} title="History" note="The net changes, oldest first. A name leads to the graph just before its change.">
      <div class="filters">
        <${Choice} label="Period" of=${periods} />
        <${TimeField} label="Since" parameter="since" value=${isTime ? since : null} />
        <${TimeField} label="Until" parameter="until" value=${until} />
      </div>
      <${Listing}
        name="changes"
        path="diff"
        query=${{ since, until }}
        limit=${50}
        refresh=${{ live: false, everyMs: 30_000 }}
      >
        ${(reply) => html`
          <${Table} label="Changes" columns=${COLUMNS} rows=${reply.items} none="Nothing is known to have changed." />
          <${BlindSpots} of=${reply.blind_spots} open=${!reply.items.length} />
        `}
      <//>
    <//>
  `;
}
