// One run: its error, its events in event-time order, and what it read and wrote.
import { between, count, exactly, sentence, tagText } from "../core/format.js";
import { useApi } from "../core/loading.js";
import { linkTo, linkToNode, linkToRun, linkWith } from "../core/route.js";
import { html } from "../core/ui.js";
import { Icon } from "../parts/icon.js";
import { Loaded } from "../parts/states.js";
import { Badge, ErrorText, Facts, Notice, RunState, When } from "../parts/widgets.js";
import { code, Section } from "./parts.js";
import { lengthOf } from "./runs.js";

const MOST_DATASETS = 100;
const TONES = { COMPLETE: "good", FAIL: "bad", ABORT: "warn" };

export const RunDetails = ({ asset, params }) => html`
  <a href=${linkWith({ run: null })}>
    <${Icon} name="arrow-left" /> All runs
  </a>
  <${Loaded} from=${useApi("run", { namespace: asset.namespace, job: asset.name, run_id: params.get("run") })}>
    ${(run) => html`<${Run} run=${run} />`}
  <//>
`;

function Run({ run }) {
  const { parent } = run;
  const facts = [
    ["State", html`<${RunState} run=${run} />`],
    ["Because", run.outcome_reason && sentence(run.outcome_reason)],
    ["Run", code(run.run_id)],
    ["Took", lengthOf(run)],
    ["Scheduled for", run.nominal_start_time && html`<${When} time=${run.nominal_start_time} />`],
    [
      "Parent run",
      parent &&
        (parent.job
          ? html`<a href=${linkToRun(parent.job, parent.run_id)}>${parent.job.name}</a>`
          : code(parent.run_id)),
    ],
    ["Query", code(run.external_query_id)],
    ["Code version", code(run.code_version)],
    ["Tags", run.tags.map(tagText).join(", ")],
    ["Producer", run.producer],
  ];
  return html`
    ${
      run.conflicting_outcomes &&
      html`
        <${Notice} tone="bad" icon="circle-exclamation-point">This run reported ${run.outcomes.join(" and ")}.<//>
      `
    }
    <${Facts} of=${facts} />
    ${run.error && html`<${Section} title="Error"><${ErrorText} text=${run.error} /><//>`}
    <${Section} title="Timeline">
      <ol class="timeline" aria-label="Timeline">
        ${run.timeline.map(
          ({ event_type: type, event_time: time }, index) => html`
            <li>
              <strong class=${TONES[type]}>${type}</strong>
              <time datetime=${time} title=${time}>${exactly(time)}</time>
              <span class="muted">${index > 0 && `+${between(run.timeline[0].event_time, time)}`}</span>
            </li>
          `,
        )}
      </ol>
    <//>
    <${Datasets} title="Inputs" of=${run.inputs} traced=${{ at: run.started_at ?? run.timeline[0].event_time }} />
    <${Datasets}
      title="Outputs"
      of=${run.outputs}
      traced=${!["skipped", "moved_nothing"].includes(run.outcome) && { run_id: run.run_id }}
    />
  `;
}

const circumstances = ({ namespace, operation, version }) =>
  [namespace, operation, version && `version ${version}`].filter(Boolean).join(" · ");

const linkToTrace = ({ namespace, name }, from) => linkTo("trace", { namespace, name, ...from });

/** `traced` says from which write of each a trace starts. */
const Datasets = ({ title, of, traced }) =>
  of.length > 0 &&
  html`
    <${Section} title=${title}>
      <ul class="lines">
        ${of.slice(0, MOST_DATASETS).map(
          (each) => html`
            <li>
              <span class="grows">
                <a href=${linkToNode({ ...each, type: "dataset" })}>${each.name}</a>
                <small>
                  ${circumstances(each)}
                </small>
                <span class="badges">
                  ${each.failed_checks.map((check) => html`<${Badge} tone="bad" icon="circle-x">${check} failed<//>`)}
                </span>
              </span>
              ${each.row_count !== null && html`<span class="muted">${count(each.row_count, "row")}</span>`}
              ${traced && html`<a href=${linkToTrace(each, traced)} aria-label="Trace ${each.name}">Trace</a>`}
            </li>
          `,
        )}
        ${of.length > MOST_DATASETS && html`<li class="muted">and ${count(of.length - MOST_DATASETS, "other")}</li>`}
      </ul>
    <//>
  `;
