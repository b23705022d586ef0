// A dataset or a job, with its tabs.
import { words } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { linkToNode } from "../core/route.js";
import { html } from "../core/ui.js";
import { linkAround, linkInPanel } from "../graph/address.js";
import { Icon } from "../parts/icon.js";
import { Marks } from "../parts/marks.js";
import { Loaded } from "../parts/states.js";
import { Choice, Notice, When } from "../parts/widgets.js";
import { Changes } from "./history.js";
import { Impact } from "./impact.js";
import { Members } from "./members.js";
import { Overview } from "./overview.js";
import { Head } from "./parts.js";
import { RunDetails } from "./run.js";
import { Runs } from "./runs.js";
import { Schema } from "./schema.js";

const TABS = {
  dataset: { overview: Overview, schema: Schema, runs: Runs, impact: Impact, history: Changes },
  job: { overview: Overview, runs: Runs, history: Changes },
  pipeline: { overview: Overview, jobs: Members, runs: Runs, history: Changes },
};

export function AssetPanel({ node, scene, params, column, me }) {
  const centre =
    node.id !== scene.start &&
    html`
      <a class="button" href=${linkAround(node)} title="Draw the graph around this ${node.type}">
        <${Icon} name="crosshair" />
        Focus
      </a>
    `;
  const under = `${words(node.kind || node.type)} in ${node.namespace}`;
  const head = (tabs) => html`
    <${Head} type=${node.type} title=${node.name} under=${under} action=${centre}>
      <${Marks} node=${node} />
      ${tabs}
    <//>
  `;
  if (node.until) {
    return html`
      ${head()}
      <div class="panel-body">
        <${Notice} icon="ban">
          An earlier dataset of this name. It was dropped <${When} time=${node.until} />
        <//>
        <a href=${linkToNode(node)}>Go to today's ${node.name}</a>
      </div>
    `;
  }
  const tabs = TABS[scene.members && node.id === scene.start ? "pipeline" : node.type];
  const tab = Object.hasOwn(tabs, params.get("tab")) ? params.get("tab") : "overview";
  const links = Object.keys(tabs).map((name) => [words(name), linkInPanel({ tab: name }), name === tab]);
  return html`
    ${head(html`<${Choice} look="tabs" label="Sections" of=${links} />`)}
    <${Body}
      node=${node}
      Tab=${tab === "runs" && node.type === "job" && params.has("run") ? RunDetails : tabs[tab]}
      params=${params}
      column=${column}
      me=${me}
    />
  `;
}

function Body({ node, Tab, me, ...rest }) {
  const details = useApi(node.type, { namespace: node.namespace, name: node.name });
  // A dataset's readers, and their runs, are known through their own grants.
  const tellsOfOthers = node.type === "dataset" && [Runs, Impact].includes(Tab);
  const content = (asset) => {
    return html`
      ${
        rest.params.has("at") &&
        ![Impact, Changes].includes(Tab) &&
        html`<${Notice} icon="clock">These details are today's.<//>`
      }
      ${
        asset.details_withheld &&
        html`
          <${Notice} icon="lock">
            <strong>Your key shows only that this ${node.type} exists.</strong>
            ${" "}Its details and what is upstream are withheld from the role ${me.role}.
          <//>
        `
      }
      ${
        (!asset.details_withheld || tellsOfOthers) &&
        html`<${Tab} me=${me} asset=${{ ...asset, late: node.late }} ...${rest} />`
      }
    `;
  };
  return html`<div class="panel-body"><${Loaded} from=${details}>${content}<//></div>`;
}
