// Everywhere that tagged columns flow.
import { linkToNode, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { FilterInput } from "../parts/filter.js";
import { Owners } from "../parts/marks.js";
import { Listing } from "../parts/pager.js";
import { Asset, Badge, BlindSpots, Sheet, Table } from "../parts/widgets.js";

const MOST_SOURCES = 3;
const RELATIONS = {
  tagged: ["masked", "Tagged"],
  copy: ["info", "Copy"],
  influenced: ["", "Influenced"],
  possible: ["warn", "Possible"],
};
const MASKED = new Map([
  [true, ["good", "eye-off", "Masked"]],
  [false, ["bad", "eye", "Not masked"]],
  [null, ["warn", "circle-question-mark", "Unknown"]],
]);

const linkToColumn = (row) => linkToNode(row, { column: row.column !== "*" && row.column });

const COLUMNS = {
  Where: (row) => html`<${Asset} node=${row} href=${linkToColumn(row)} />`,
  Column: ({ type, column }) =>
    column && column !== "*"
      ? column
      : html`<span class="muted">${type === "job" ? "–" : column ? "every column" : "not known"}</span>`,
  Relation: ({ relation }) => html`<${Badge} tone=${RELATIONS[relation][0]}>${RELATIONS[relation][1]}<//>`,
  Masking: ({ masked, sources }) => {
    const [tone, icon, text] = MASKED.get(masked);
    return sources.length > 0 && html`<${Badge} tone=${tone} icon=${icon}>${text}<//>`;
  },
  From: ({ sources }) => html`
    ${sources
      .slice(0, MOST_SOURCES)
      .map((source) => html`<div><a href=${linkToColumn(source)}>${source.name}.${source.column}</a></div>`)}
    ${sources.length > MOST_SOURCES && html`<small>and ${sources.length - MOST_SOURCES} more</small>`}
  `,
  Owner: ({ owners }) => html`<${Owners} names=${owners} />`,
};

export const Copies = ({ params }) => html`
  <${Sheet} title="Copies" note="Everywhere that tagged columns flow, the surest first.">
    <label class="filters">
      <span class="muted">Tag</span>
      <${FilterInput}
        placeholder="pii"
        value=${params.get("tag") ?? ""}
        linkFor=${(tag) => linkWith({ tag, page: null })}
      />
    </label>
    <${Listing}
      name="copies"
      path="copies"
      query=${{ tag: params.get("tag") }}
      limit=${50}
      refresh=${{ live: false, everyMs: 30_000 }}
    >
      ${(reply) => html`
        <${Table} label="Copies" columns=${COLUMNS} rows=${reply.items} none="No column has that tag." />
        <${BlindSpots} of=${reply.blind_spots} open=${!reply.items.length} />
      `}
    <//>
  <//>
`;
