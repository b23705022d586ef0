// A dataset's columns, each of which can be followed.
import { count, folded, number, tagText } from "../core/format.js";
import { linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { linkFollowing } from "../graph/address.js";
import { Download } from "../parts/download.js";
import { FilterInput } from "../parts/filter.js";
import { Icon } from "../parts/icon.js";
import { Badge } from "../parts/widgets.js";
import { plainTags, searchLinks } from "./overview.js";

const FILTER_FROM = 12;
const MOST_LISTED = 300;

export function Schema({ asset, params, column: followed }) {
  const { columns } = asset;
  if (!columns.length) return html`<p class="muted">No event has reported this dataset's columns.</p>`;
  const filter = params.get("filter") ?? "";
  const found = columns.filter(({ name }) => folded(name).includes(folded(filter)));
  return html`
    <p class="muted">${count(columns.length, "column")}. Choose one to follow it through the graph.</p>
    ${
      (columns.length > FILTER_FROM || filter) &&
      html`
        <${FilterInput}
          aria-label="Filter the columns"
          placeholder="Filter the columns"
          value=${filter}
          linkFor=${(filter) => linkWith({ filter })}
        />
      `
    }
    <ul class="list">
      ${found.slice(0, MOST_LISTED).map(
        (column) => html`
          <${Column} key=${column.name} asset=${asset} column=${column} followed=${column.name === followed} />
        `,
      )}
    </ul>
    ${!found.length && html`<p class="muted">No column matches.</p>`}
    ${
      found.length > MOST_LISTED &&
      html`<p class="muted">And ${number(found.length - MOST_LISTED)} more. Filter to find them.</p>`
    }
    ${found.length > 0 && html`<div class="pager"><${Download} name="columns" items=${found} /></div>`}
  `;
}

function Column({ asset, column, followed }) {
  const failed = asset.checks.filter((check) => check.column === column.name && !check.success);
  return html`
    <li class=${followed && "chosen"}>
      <a
        class="line"
        href=${linkFollowing(asset, column.name)}
        aria-current=${followed ? "true" : undefined}
        aria-label="Follow ${column.name}"
      >
        <strong class="grows">${column.name}</strong>
        <code class="muted">${column.type}</code>
        <${Icon} name="route" />
      </a>
      ${column.description && html`<p class="prose muted">${column.description}</p>`}
      <span class="badges">
        ${failed.map((check) => html`<${Badge} tone="bad" icon="circle-x">${check.name} failed<//>`)}
        ${searchLinks(column.classifications, "q", "masked")}
        ${searchLinks(column.terms, "q", "info")}
        ${searchLinks(plainTags(asset.tags, column.name).map(tagText), "tag")}
      </span>
    </li>
  `;
}
