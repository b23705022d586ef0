// What a change to a dataset, or to one of its columns, would affect.
import { ago, count } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { go, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { LOOKS } from "../graph/looks.js";
import { pageOf, Pager } from "../parts/pager.js";
import { Loaded } from "../parts/states.js";
import { Asset, Badge, BlindSpots } from "../parts/widgets.js";

const WHOLE = "*";

export function Impact({ asset, params, column: followed }) {
  const [page, chosen] = [pageOf("page", 25), params.get("of") ?? (followed || WHOLE)];
  const column = chosen === WHOLE ? null : chosen;
  const impact = useApi(
    "impact",
    { namespace: asset.namespace, name: asset.name, column, ...page.query },
    { live: false, everyMs: 30_000 },
  );
  return html`
    <label class="field">
      A change to
      <select value=${chosen} onChange=${({ target }) => go(linkWith({ of: target.value, page: null }))}>
        <option value=${WHOLE}>the whole dataset</option>
        ${asset.columns.map(({ name }) => html`<option value=${name}>the column ${name}</option>`)}
      </select>
    </label>
    <${Loaded} from=${impact}>
      ${(reply, loading) => html`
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
          <${BlindSpots} of=${reply.blind_spots} />
        </div>
        <div>
          <ul class="list affected" aria-label="Affected">
            ${reply.items.map((row) => html`<${Affected} row=${row} />`)}
          </ul>
          <${Pager} page=${page} reply=${reply} loading=${loading} />
        </div>
      `}
    <//>
  `;
}

function Affected({ row }) {
  const look = row.confidence !== "observed" && LOOKS[row.confidence];
  const columns = row.columns.map(({ name }) => (name === WHOLE ? "every column" : (name ?? "unknown columns")));
  const note = [row.owners.join(", ") || "no owner", row.last_used && `used ${ago(row.last_used)}`]
    .filter(Boolean)
    .join(" · ");
  return html`
    <li>
      <${Asset} node=${row} note=${note}>
        <span class="badges">
          ${columns.map((name) => html`<${Badge} tone="info">${name}<//>`)}
          ${row.may_be_affected && html`<${Badge} tone="warn" icon="circle-question-mark">Possibly<//>`}
          ${look && html`<${Badge} tone=${look.tone}>${look.label}<//>`}
        </span>
      <//>
    </li>
  `;
}
