// A hub's neighbours, as a list that can be filtered.
import { count } from "../core/format.js";
import { linkToNode, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { LOOKS } from "../graph/looks.js";
import { FilterInput } from "../parts/filter.js";
import { Marks } from "../parts/marks.js";
import { Listing } from "../parts/pager.js";
import { Asset, Badge } from "../parts/widgets.js";
import { Head } from "./parts.js";

export function FoldPanel({ fold: { of, direction }, params }) {
  const q = params.get("filter") ?? "";
  const { type, namespace, name, until } = of;
  const title = count(of[direction].total, type === "job" ? "dataset" : "job");
  const query = { type, namespace, name, until, direction, q, run_states: !params.has("at"), at: params.get("at") };
  return html`
    <${Head} icon="layers" title=${title} under="Directly ${direction} of ${name}" />
    <div class="panel-body">
      <${FilterInput}
        aria-label="Filter the list"
        placeholder="Filter by name or namespace"
        value=${q}
        linkFor=${(filter) => linkWith({ filter, page: null })}
      />
      <${Listing} name="neighbours" path="neighbours" query=${query}>
        ${(reply) => html`
          <p class="muted" role="status">
            ${q ? count(reply.total, "match", "matches") : "Too many to draw. Choose one to go to it."}
          </p>
          <ul class="list" aria-label="Neighbours">
            ${reply.items.map((each) => html`<${Neighbour} key=${each.node.id} ...${each} />`)}
          </ul>
        `}
      <//>
    </div>
  `;
}

const Neighbour = ({ node, edge: { confidence } }) => html`
  <li class="spread">
    <${Asset} node=${node} href=${linkToNode(node, { until: node.until })}><${Marks} node=${node} /><//>
    ${confidence !== "observed" && html`<${Badge} tone=${LOOKS[confidence].tone}>${LOOKS[confidence].label}<//>`}
  </li>
`;
