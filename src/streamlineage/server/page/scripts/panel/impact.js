// What a change to a dataset, or to one of its columns, would affect.
import { ago, count, sentence } from "../core/format.js";
import { go, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { LOOKS } from "../graph/looks.js";
import { Listing } from "../parts/pager.js";
import { Asset, Badge, BlindSpots } from "../parts/widgets.js";

const WHOLE = "*";

export function Impact({ asset, params, column: followed }) {
  const chosen = params.get("of") ?? (followed || WHOLE);
  const query = {
    namespace: asset.namespace,
    name: asset.name,
    column: chosen !== WHOLE && chosen,
    at: params.get("at"),
  };
  const columns = new Set([...asset.columns.map(({ name }) => name), ...(query.column ? [chosen] : [])]);
  return html`
    <label class="field">
      A change to
      <select value=${chosen} onChange=${({ target }) => go(linkWith({ of: target.value, page: null }))}>
        <option value=${WHOLE}>the whole dataset</option>
        ${[...columns].map((name) => html`<option value=${name}>the column ${name}</option>`)}
      </select>
    </label>
    <${Listing} name="impact" path="impact" query=${query} refresh=${{ live: false, everyMs: 30_000 }}>
      ${(reply) => html`
        <div>
          <p role="status">
            ${
              reply.total
                ? html`
                    would reach <strong>${count(reply.total, "dataset or job", "datasets and jobs")}</strong>
                    , nearest first.
                  `
                : "would reach nothing that is known."
            }
          </p>
          <${BlindSpots} of=${reply.blind_spots} open=${!reply.items.length} />
        </div>
        <ul class="list affected" aria-label="Affected">
          ${reply.items.map((row) => html`<${Affected} row=${row} />`)}
        </ul>
      `}
    <//>
  `;
}

function Column({ name, transformation, may_be_affected: maybe }) {
  const [tone, remark] = maybe
    ? ["warn", " (maybe)"]
    : transformation === "INDIRECT"
      ? ["", " (indirect)"]
      : ["info", ""];
  return html`<${Badge} tone=${tone}>${name === WHOLE ? "every column" : (name ?? "others")}${remark}<//>`;
}

function Affected({ row }) {
  const look = row.confidence !== "observed" && LOOKS[row.confidence];
  const note = [row.owners.join(", ") || "no owner", row.last_used && `used ${ago(row.last_used)}`]
    .filter(Boolean)
    .join(" · ");
  return html`
    <li>
      <${Asset} node=${row} note=${note}>
        <span class="badges">
          ${
            row.may_be_affected
              ? html`<${Badge} tone="warn" icon="circle-question-mark">May be affected<//>`
              : row.columns.map((column) => html`<${Column} ...${column} />`)
          }
          ${look && html`<${Badge} tone=${look.tone} icon=${look.icon}>${look.label}<//>`}
        </span>
        ${row.confidence === "inferred" && html`<small>${sentence(row.reason)}</small>`}
      <//>
    </li>
  `;
}
