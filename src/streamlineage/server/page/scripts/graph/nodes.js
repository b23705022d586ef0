// The nodes as they are drawn. Only the active one is in the order of the Tab key; arrow keys reach the others.
import { count, number } from "../core/format.js";
import { go } from "../core/route.js";
import { classes, html } from "../core/ui.js";
import { Icon, Kind } from "../parts/icon.js";
import { hasFailed, marksOf } from "../parts/marks.js";
import { linkAround, linkFollowing, linkSelecting, linkToggling, linkUnfolding } from "./address.js";
import { LOOKS } from "./looks.js";
import { DIRECTIONS } from "./walks.js";

export const foldTitle = ({ of, hidden }) => count(hidden, of.type === "job" ? "dataset" : "job");

export function GraphNode({ node, at, start, selection, active }) {
  const selected = node.id === selection;
  const tabindex = active ? 0 : -1;
  const style = {
    left: `${at.x - node.width / 2}px`,
    top: `${at.y - node.height / 2}px`,
    width: `${node.width}px`,
    height: `${node.height}px`,
  };
  const fate = [node.dropped && "dropped", hasFailed(node) && "failed", node.apart && "apart", node.change_since];
  const names = classes("node", node.type, start && "start", selected && "selected", ...fate);
  return html`
    <div class=${names} style=${style} data-id=${node.id}>
      <a
        class="face"
        href=${linkSelecting(node.id)}
        tabindex=${tabindex}
        draggable=${false}
        onDblClick=${() => node.name && go(linkAround(node))}
        aria-label=${describe(node)}
        aria-current=${selected ? "true" : undefined}
        title=${node.name && `${node.name}\n${node.namespace}`}
      >
        <${FACES[node.type]} node=${node} />
      </a>
      ${DIRECTIONS.map(
        (direction) =>
          node.handles[direction] && html`<${Handle} node=${node} direction=${direction} tabindex=${tabindex} />`,
      )}
      ${node.rows && html`<${Rows} node=${node} selection=${selection} tabindex=${tabindex} />`}
    </div>
  `;
}

function describe(node) {
  if (node.type === "fold") return `List ${foldTitle(node)} ${node.direction} of ${node.of.name}`;
  const sides = DIRECTIONS.map((direction) => `${number(node[direction].total)} ${direction}`);
  return [`${node.type} ${node.name} in ${node.namespace}`, ...marksOn(node).map(([, , text]) => text), ...sides].join(
    ", ",
  );
}

export const marksOn = (node) => [
  ...marksOf(node),
  ...(node.change_since ? [["tone", "icon", "label"].map((each) => LOOKS[node.change_since][each])] : []),
  ...(node.apart ? [["", "ban", "Unrelated: it only shares a job with the focus"]] : []),
  ...(node.doubted ? [["warn", "circle-question-mark", "Possibly involved: the column lineage does not say"]] : []),
];

const Marks = ({ node }) => html`
  <span class="marks">
    ${marksOn(node).map(
      ([tone, icon, text]) => html`<span class="mark ${tone} ${icon}" title=${text}><${Icon} name=${icon} /></span>`,
    )}
  </span>
`;

const FACES = {
  dataset: ({ node }) => html`
    <bdi class="label">${node.label}</bdi>
    <small>
      <${Icon} name="table-2" />
      ${node.space}
    </small>
    <${Marks} node=${node} />
  `,
  job: ({ node }) => html`
    <${Kind} type="job" />
    <span class="label">
      ${node.lines.map((line) => html`<span>${line}</span>`)}
    </span>
    <${Marks} node=${node} />
  `,
  fold: ({ node }) => html`
    <span class="label">${foldTitle(node)}</span>
    <small>
      <${Icon} name="layers" />
      Open the list
    </small>
  `,
};

function Handle({ node, direction, tabindex }) {
  const handle = node.handles[direction];
  const label = handle.hidden
    ? `Show ${number(handle.hidden)} more ${direction} of ${node.name}${handle.apart ? ", unrelated to the focus" : ""}`
    : `Hide what is ${direction} of ${node.name}`;
  return html`
    <button
      type="button"
      class=${classes("handle", direction, !handle.hidden && "open", handle.apart && "apart")}
      tabindex=${tabindex}
      aria-label=${label}
      aria-expanded=${!handle.hidden}
      title=${label}
      onClick=${() => go(linkToggling(handle))}
    >
      ${
        handle.hidden
          ? `+${handle.hidden.toLocaleString("en", { notation: "compact" })}`
          : html`<${Icon} name="minus" />`
      }
    </button>
  `;
}

const MASKINGS = {
  masked: ["masked", "masked", "eye-off"],
  clear: ["direct", "clear", "eye"],
  unknown: ["gap", "masked?", null, "masking unknown"],
};

/** How a column on a followed one's way holds the value: [look, note, icon, the note in full]. */
function fateOf({ fate }) {
  if (!fate) return null;
  if (fate.may_be_affected) return ["gap", "possibly"];
  if (fate.confidence === "inferred") return ["inferred", "inferred"];
  return fate.transformation === "INDIRECT" ? ["indirect", "indirect"] : MASKINGS[fate.masking];
}

const Rows = ({ node, selection, tabindex }) => html`
  ${node.rows.map((row) => {
    const [look, note, icon, told = note] = fateOf(row) ?? [null, row.type?.replace(/\s*[(<].*/s, "")];
    const names = classes("row", row.chosen && "chosen", row.aside && "aside");
    const mark = icon && html`<${Icon} name=${icon} />`;
    const noted = html`<small class=${look && `fate look-${look}`}>${mark}${note}</small>`;
    if (row.name === "*")
      return html`
        <span key="*" class=${names} data-column="*">
          <em>every column</em>
          ${noted}
        </span>
      `;
    const label = `Follow the column ${row.name} of ${node.name}${look ? `, ${told}` : ""}`;
    return html`
      <a
        key=${row.name}
        class=${names}
        data-column=${row.name}
        href=${linkFollowing(node, row.name)}
        tabindex=${tabindex}
        draggable=${false}
        aria-label=${label}
        title=${label}
      >
        <bdi>${row.label}</bdi>
        ${noted}
      </a>
    `;
  })}
  ${
    node.spare > 0 &&
    html`
      <a class="row spare" href=${linkUnfolding(node)} tabindex=${tabindex} draggable=${false}>
        ${node.unfolded ? "Show fewer" : count(node.spare, node.rows.length ? "more column" : "column")}
      </a>
    `
  }
  ${node.via.map(
    ({ job, edge, label }) => html`
      <a
        class=${classes("row via", job.id === selection && "chosen")}
        href=${linkSelecting(job.id)}
        tabindex=${tabindex}
        draggable=${false}
        title="Written by ${job.name}: ${LOOKS[edge.look].label}"
      >
        <${Icon} name="cog" />
        <span class="unseen">Written by </span>
        <bdi>${label}</bdi>
        ${hasFailed(job) && html`<small class="fate look-conflicting">failed</small>`}
        ${job.failure?.state === "ABORT" && html`<small class="fate look-stale">aborted</small>`}
        ${edge.look !== "observed" && html`<small class="fate look-${edge.look}">${edge.look}</small>`}
      </a>
    `,
  )}
`;
