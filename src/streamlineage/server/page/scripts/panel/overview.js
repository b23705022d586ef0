// What a dataset or job is, who looks after it, and how it fares.
import { count, tagText } from "../core/format.js";
import { linkTo, linkToNode, linkToRun } from "../core/route.js";
import { html } from "../core/ui.js";
import { Icon } from "../parts/icon.js";
import { LATE } from "../parts/lateness.js";
import { failureText, hasFailed, Owners } from "../parts/marks.js";
import { Ago, Facts, Notice, When } from "../parts/widgets.js";
import { code, Section } from "./parts.js";
import { LatestRuns } from "./runs.js";

const INHERITED = { writer: "from the job that writes it", pipeline: "from its pipeline" };

export const plainTags = (tags, column) => tags.filter((tag) => tag.column === column && tag.key !== "classification");

export const searchLinks = (texts, parameter = "q", tone = "") =>
  texts.map((text) => html`<a class="badge ${tone}" href=${linkTo("search", { [parameter]: text })}>${text}</a>`);

export function Overview({ asset, me }) {
  const row = (links) => links.length > 0 && html`<span class="badges">${links}</span>`;
  const inherited = INHERITED[asset.owners_from];
  const [other, one, two] = asset.type === "job" ? ["dataset", "Reads", "Writes"] : ["job", "Written by", "Read by"];
  const { url, path, version } = asset.code_location ?? {};
  const seen = (number) => count(number, other) + (me.restricted ? " that your key can see" : "");
  const deed = asset.type === "job" ? "moved data" : "written it";
  const facts = [
    [
      asset.type === "job" ? "Last evidence" : "Updated",
      asset.updated_at
        ? html`<${When} time=${asset.updated_at} />`
        : html`<span class="muted">No run${me.restricted && " that your key can see"} is known to have ${deed}</span>`,
    ],
    [
      "Owner",
      asset.owners.length
        ? html`
            <${Owners} names=${asset.owners} /> <span class="muted">${inherited}</span>
          `
        : html`<span class="muted">Nobody is named</span>`,
    ],
    ["Expected every", asset.expect_every],
    ["Steward", asset.stewards.length > 0 && html`<${Owners} names=${asset.stewards} />`],
    ["Classification", row(searchLinks(asset.classifications, "q", "masked"))],
    ["Terms", row(searchLinks(asset.terms, "q", "info"))],
    ["Tags", row(searchLinks(plainTags(asset.tags, null).map(tagText), "tag"))],
    ["Namespace", html`<a href=${linkTo("search", { namespace: asset.namespace })}>${asset.namespace}</a>`],
    [
      "Jobs",
      asset.member_count > 0 &&
        html`<a href=${linkToNode(asset, { tab: "jobs" })}>${count(asset.member_count, "job")}</a>`,
    ],
    [one, (asset.upstream_count > 0 || !asset.member_count) && seen(asset.upstream_count)],
    [two, (asset.downstream_count > 0 || !asset.member_count) && seen(asset.downstream_count)],
    ["Integration", asset.integration],
    [
      "Pipeline",
      asset.pipeline && html`<a href=${linkToNode({ type: "job", ...asset.pipeline })}>${asset.pipeline.name}</a>`,
    ],
    ["Repository", url && html`<${Linked} text=${url} />`],
    ["File", code(path)],
    ["Code version", code(version)],
    ["Last dropped", asset.incarnation && html`<${When} time=${asset.incarnation} />`],
  ];
  const deprecated = asset.status === "deprecated";
  return html`
    ${asset.failure && html`<${Failure} asset=${asset} />`}
    ${asset.late && !asset.failure && html`<${Lateness} ...${asset.late} />`}
    ${asset.retired && html`<${Notice} icon="ban">This job is retired. It comes back if it runs again.<//>`}
    ${
      asset.status_note &&
      html`
        <${Notice}
          tone=${deprecated ? "warn" : "good"}
          icon=${deprecated ? "triangle-exclamation-point" : "badge-check"}
        >
          ${asset.status_note}
        <//>
      `
    }
    ${asset.description && html`<p class="prose">${asset.description}</p>`}
    <${Facts} of=${facts} />
    ${
      asset.type === "dataset" &&
      html`
        <div>
          <a class="button" href=${linkTo("trace", { namespace: asset.namespace, name: asset.name })}>
            <${Icon} name="footprints" />Trace the runs behind it
          </a>
        </div>
      `
    }
    ${asset.type === "job" && html`<${LatestRuns} asset=${asset} />`}
    ${asset.checks?.length > 0 && html`<${Checks} checks=${asset.checks} />`}
    ${(asset.access || asset.type === "dataset") && html`<${Access} asset=${asset} />`}
    ${
      asset.other_names &&
      [true, false].map(
        (former) => html`
          <${OtherNames} former=${former} names=${asset.other_names.filter((each) => each.former === former)} />
        `,
      )
    }
  `;
}

function Lateness({ status, because_of: input, cause_id: cause }) {
  const [tone, icon, text] = LATE[status];
  return html`
    <${Notice} tone=${tone} icon=${icon}>
      <strong>${text}</strong>${input && `, because of ${input.name}`}.${" "}
      <a href=${linkTo("late", { cause })}>See the root cause</a>
    <//>
  `;
}

function Failure({ asset }) {
  const { job, run_id: run, event_time: time } = asset.failure;
  return html`
    <${Notice} tone=${hasFailed(asset) ? "bad" : "warn"} icon=${hasFailed(asset) ? "circle-x" : "ban"}>
      <strong>${failureText(asset)}</strong> <${Ago} time=${time} />.${" "}
      <a href=${linkToRun(job, run)}>See the run${asset.type === "dataset" && ` of ${job.name}`}</a>
    <//>
  `;
}

/** Text, in which only http and https addresses become links. */
const Linked = ({ text }) =>
  text
    .split(/(https?:\/\/[^\s<>"]*[^\s<>".,;:!?)])/)
    .map((part, index) =>
      index % 2 ? html`<a href=${part} target="_blank" rel="noopener noreferrer">${part}</a>` : part,
    );

function Access({ asset: { access, owners, stewards } }) {
  const whom = [...new Set([...stewards, ...owners])].join(" or ");
  return html`
    <${Section} title="How to get access">
      ${
        access
          ? html`<p class="prose"><${Linked} text=${access} /></p>`
          : html`<p class="muted">Nobody has said.${whom && ` Ask ${whom}.`}</p>`
      }
    <//>
  `;
}

const Checks = ({ checks }) => html`
  <${Section} title="Checks">
    <ul class="lines">
      ${checks
        .toSorted((one, other) => one.success - other.success)
        .map(
          (check) => html`
            <li>
              <span class=${check.success ? "good" : "bad"}>
                <${Icon} name=${check.success ? "circle-check" : "circle-x"} />
              </span>
              <span class="grows">
                ${check.name} ${check.column && html`<span class="muted">on</span> ${check.column}`}
              </span>
              <span class=${check.success ? "muted" : "bad"}>
                ${check.success ? "passed" : "failed"} <${Ago} time=${check.event_time} />
              </span>
            </li>
          `,
        )}
    </ul>
  <//>
`;

const OtherNames = ({ former, names }) =>
  names.length > 0 &&
  html`
    <${Section} title=${former ? "Former names" : "Also known as"}>
      <ul class="lines">
        ${names.map(
          (each) => html`
            <li>
              <span class="grows">
                ${each.name}
                <small>${each.namespace}</small>
              </span>
              ${
                each.renamed_at &&
                html`
                  <span class="muted">
                    renamed <${Ago} time=${each.renamed_at} />
                  </span>
                `
              }
            </li>
          `,
        )}
      </ul>
    <//>
  `;
