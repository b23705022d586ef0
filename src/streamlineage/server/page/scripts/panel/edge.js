// An edge's evidence, and a step between two columns.
import { sentence, words } from "../core/format.js";
import { html } from "../core/ui.js";
import { linkFollowing, linkSelecting } from "../graph/address.js";
import { LOOKS } from "../graph/looks.js";
import { edgeId } from "../graph/scene.js";
import { Asset, Badge, Facts, Notice, When } from "../parts/widgets.js";
import { code, Head, Section } from "./parts.js";

const WITHHELD = "[hidden]";

function Verdict({ edge, title, under }) {
  const { tone, icon, label } = LOOKS[edge.look];
  return html`
    <${Head} icon="arrow-right" title=${title} under=${under}>
      <span class="badges"><${Badge} tone=${tone} icon=${icon}>${label}<//></span>
    <//>
  `;
}

const End = ({ node, children }) =>
  html`<li><${Asset} node=${node} href=${linkSelecting(node.id)}>${children}<//></li>`;

export function EdgePanel({ edge, known }) {
  const [source, target] = [known.get(edge.source), known.get(edge.target)];
  const [job, dataset] = edge.kind === "read" ? [target, source] : [source, target];
  const { tone, icon, meaning } = LOOKS[edge.look];
  const renamed = !edge.bridged && (edge.dataset.name !== dataset.name || edge.dataset.namespace !== dataset.namespace);
  const under = edge.bridged ? "Through collapsed nodes: this is the last step" : `The job ${edge.kind}s the dataset`;
  return html`
    <${Verdict} edge=${edge} title="${words(edge.kind)} edge" under=${under} />
    <div class="panel-body">
      <ol class="ends">
        <${End} node=${source} />
        <${End} node=${target} />
      </ol>
      ${
        edge.look !== "observed" &&
        html`
          <${Notice} tone=${tone} icon=${icon}>
            ${["stale", "inferred"].includes(edge.look) && html`<strong>${sentence(edge.reason)}</strong>${" "}`}
            ${meaning}
          <//>
        `
      }
      ${
        renamed &&
        html`
          <p class="muted">The job names the dataset ${edge.dataset.name}, in ${edge.dataset.namespace}.</p>
        `
      }
      ${edge.observed && !edge.bridged && html`<${Observed} job=${job} evidence=${edge.observed} />`}
      ${
        edge.declared.length > 0 &&
        html`
          <${Section} title="Declared by">
            ${edge.declared.map((declaration) => html`<${Facts} of=${declaredFacts(declaration, edge)} />`)}
          <//>
        `
      }
    </div>
  `;
}

const fedBy = (reads) => reads && (reads.map(({ name }) => name).join(", ") || "Nothing");

const declaredFacts = ({ method, event_time: time, fed_by: reads, reason }, edge) => [
  [method, html`<${When} time=${time} />`],
  ["Reason", edge.look !== "inferred" && reason && sentence(reason)],
  ["Fed by", fedBy(reads)],
];

function Observed({ job, evidence }) {
  const run = code(evidence.run_id);
  const facts = [
    [
      "Run",
      evidence.run_id === WITHHELD
        ? run
        : html`<a href=${linkSelecting(job.id, { tab: "runs", run: evidence.run_id })}>${run}</a>`,
    ],
    ["Event time", html`<${When} time=${evidence.event_time} />`],
    ["Operation", evidence.operation],
    ["Dataset version", code(evidence.dataset_version)],
    ["Code version", code(evidence.code_version)],
    ["Fed by", fedBy(evidence.fed_by)],
    ["Producer", evidence.producer],
  ];
  return html`<${Section} title="Evidence"><${Facts} of=${facts} /><//>`;
}

export function StepPanel({ edge, known }) {
  const { tone, icon, meaning } = LOOKS[edge.look];
  const end = (id, column) => html`
    <${End} node=${known.get(id)}>
      ${
        column && column !== "*"
          ? html`
              <a class="badge info" href=${linkFollowing(known.get(id), column)} title="Follow this column">
                ${column}
              </a>
            `
          : html`<${Badge}>${column ? "every column" : "columns unknown"}<//>`
      }
    <//>
  `;
  const facts = [
    ["Transformation", edge.transformation && words(edge.transformation)],
    ["Masked", edge.masked === null ? "Not reported" : edge.masked ? "Yes" : "No"],
    [
      "Evidence",
      known.has(edge.job) && html`<a href=${linkSelecting(edgeId(edge.job, edge.target))}>The job's write</a>`,
    ],
  ];
  return html`
    <${Verdict} edge=${edge} title="Column step" under="From a column, through a job, to a column" />
    <div class="panel-body">
      <ol class="ends">
        ${end(edge.source, edge.source_column)}
        ${known.has(edge.job) && html`<${End} node=${known.get(edge.job)} />`}
        ${end(edge.target, edge.target_column)}
      </ol>
      <${Notice} tone=${tone} icon=${icon}>${meaning}<//>
      <${Facts} of=${facts} />
    </div>
  `;
}
