// The graph around one node, with its controls and the panel beside it.
import { count, exactly } from "../core/format.js";
import { useLoaded } from "../core/loading.js";
import { go, linkWith } from "../core/route.js";
import { classes, html, useMemo } from "../core/ui.js";
import { Panel } from "../panel/panel.js";
import { Icon, Kind } from "../parts/icon.js";
import { useLateness } from "../parts/lateness.js";
import { Trouble, Waiting } from "../parts/states.js";
import { TimeField } from "../parts/time-field.js";
import { BlindSpots, Choice, IconButton, Notice, useTitle } from "../parts/widgets.js";
import { linkSelecting, readAddress, STEPS } from "./address.js";
import { Canvas } from "./canvas.js";
import { withColumns } from "./columns.js";
import { Legend } from "./legend.js";
import { buildScene } from "./scene.js";
import { Unknown } from "./unknown.js";
import { DIRECTIONS, loadWalks } from "./walks.js";

export function GraphView({ params, me }) {
  const asked = readAddress(params);
  useTitle(asked.start.name ?? "Graph");
  // The last picture stays, dimmed and under its own title, until the next one has come.
  const load = async (get) => ({ ...asked, walks: await loadWalks(get, asked) });
  const { data, error, loading } = useLoaded(JSON.stringify(asked), load, { subject: "graph" });
  const [collapsed, unfolded] = [params.getAll("shut"), params.getAll("whole")];
  const withLateness = useLateness(data && !data.at ? data.walks.flatMap(({ reply }) => reply.nodes) : []);
  const scene = useMemo(() => {
    const tables =
      data && buildScene(data.walks, collapsed, Boolean(data.column), data.at ? (node) => node : withLateness);
    return data?.columns ? withColumns(tables, data.walks, { column: data.column, unfolded }) : tables;
  }, [data, withLateness, JSON.stringify([collapsed, unfolded])]);
  if (error?.candidates?.length || error?.status === 404)
    return html`<${Unknown} asked=${asked} error=${error} me=${me} />`;
  const toNow = asked.at && html`<a class="button" href=${linkWith({ at: null })}>Back to now</a>`;
  if (!scene) return error ? html`<${Trouble} error=${error}>${toNow}<//>` : html`<${Waiting} />`;

  const selected = params.get("select") ?? scene.start;
  const panel = !params.has("panel");
  const framing = JSON.stringify([scene.start, data.columns, data.column, data.steps]);
  return html`
    <div class=${classes("explorer", panel && "with-panel")} aria-busy=${loading}>
      <${Toolbar} scene=${scene} asked=${{ ...asked, column: data.column }} panel=${panel} />
      <${Canvas}
        scene=${scene}
        selected=${selected}
        columns=${data.columns}
        framing=${framing}
        opened=${data.opened.length}
      >
        ${data.at && html`<${Past} reply=${data.walks[0].reply} compared=${!data.columns} />`}
        ${data.column && html`<${Stops} scene=${scene} column=${data.column} />`}
      <//>
      <footer class="graph-foot">
        <${Legend} scene=${scene} />
        <${Extent} scene=${scene} data=${data} me=${me} />
      </footer>
      ${
        panel &&
        html`
          <${Panel}
            scene=${scene}
            selected=${selected}
            params=${params}
            column=${data.column}
            me=${me}
            loading=${loading}
          />
        `
      }
    </div>
  `;
}

function Toolbar({ scene, asked: { columns, column, steps, at }, panel }) {
  const start = scene.known.get(scene.start);
  const modes = [
    ["Tables", linkWith({ columns: null, column: null, select: null }), !columns],
    ["Columns", linkWith({ columns: 1, column: null, select: null }), columns],
  ];
  return html`
    <header class="toolbar">
      <div class="subject">
        <${Kind} type=${start.type} />
        <h1 title=${start.name}>${start.name}</h1>
      </div>
      ${
        column &&
        html`
          <a
            class="button following"
            href=${modes[1][1]}
            aria-label="Stop following ${column}"
            title="Stop following"
          >
            <span>
              Following <strong>${column}</strong>
            </span>
            <${Icon} name="x" />
          </a>
        `
      }
      <div class="tools">
        <${TimeField} label="At" opener="Earlier" parameter="at" value=${at} />
        <${Choice} label="Level of detail" of=${modes} />
        <select
          aria-label="Depth"
          hidden=${scene.members > 0}
          value=${steps}
          onChange=${({ target }) => go(linkWith({ steps: target.value, shut: null }))}
        >
          ${STEPS.map((each) => html`<option value=${each}>${count(each, "step")}</option>`)}
        </select>
        <${IconButton}
          icon="panel-right"
          label=${panel ? "Hide the details" : "Show the details"}
          onClick=${() => go(linkWith({ panel: panel ? "off" : null }))}
        />
      </div>
    </header>
  `;
}

const Past = ({ reply, compared }) => html`
  <${Notice} tone="info" icon="clock">
    <strong>The graph as it was at ${exactly(reply.at)}</strong>${compared && ", with what has changed since"}.${" "}
    <a href=${linkWith({ at: null })}>Back to now</a>
    <${BlindSpots} of=${reply.blind_spots} />
  <//>
`;

/** Where a followed column goes on, and the picture does not. */
function Stops({ scene, column }) {
  return DIRECTIONS.map((direction) => {
    const stops = [...scene.known.values()].filter((node) => ["fold", "limit"].includes(node[direction].cut));
    if (!stops.length) return null;
    const names =
      stops
        .slice(0, 3)
        .map(({ name }) => name)
        .join(", ") + (stops.length > 3 ? " and others" : "");
    const rest =
      direction === "downstream"
        ? html`<a href=${linkSelecting(null, { tab: "impact" })}>List all that it reaches</a>`
        : html`<code>streamlineage upstream --column</code> lists all.`;
    return html`
      <${Notice} tone="warn" icon="triangle-exclamation-point">
        <strong>${column} goes on ${direction} of ${names}</strong>, through more than can be drawn. ${rest}
      <//>
    `;
  });
}

/** How much is drawn, and whether there is more. */
function Extent({ scene, data: { walks, column, steps, columns }, me }) {
  const cuts = new Set(walks.flatMap(({ reply }) => reply.truncated_by));
  const unopened = (node) =>
    DIRECTIONS.some((each) => node[each]?.cut === "depth" && (column || node.handles[each]?.hidden));
  const drawn = (columns ? ["dataset"] : ["dataset", "job"]).flatMap((type) => {
    const { length } = scene.nodes.filter((node) => node.type === type);
    return length ? [count(length, type)] : [];
  });
  const doubted = Boolean(walks[0].reply.warning);
  const note = [
    doubted && `No column “${column}” is known here, so these steps are only possible`,
    cuts.has("limit") && "Cut short: too many nodes to draw them all",
    cuts.has("columns") && "Cut short: too many column edges, so follow one column",
    scene.nodes.some(unopened) && `Cut short at ${count(steps, "step")}`,
    scene.nodes.some((node) => node.type === "fold") && "A hub is folded",
    columns && !walks.some(({ reply }) => reply.column_edges.length) && "No column lineage here",
    me.restricted && "Your key may not see all",
  ].filter(Boolean);
  const grave = doubted || cuts.has("limit") || cuts.has("columns");
  return html`
    <p class="extent" role="status">
      ${drawn.join(", ") || "No datasets"}${note.map(
        (text) => html` · <span class=${grave && "warn"}>${text}</span>
        `,
      )}
    </p>
  `;
}
