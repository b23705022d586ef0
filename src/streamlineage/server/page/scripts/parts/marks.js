// What is said of a dataset or job wherever it is listed.
import { count } from "../core/format.js";
import { linkTo } from "../core/route.js";
import { html } from "../core/ui.js";
import { LATE } from "./lateness.js";
import { Badge } from "./widgets.js";

export const hasFailed = ({ failure }) => Boolean(failure) && failure.state !== "ABORT";

/** Of a job, the run that failed may be one instance of a mapped task, and not the last to end. */
export function failureText(node) {
  const run = node.latest_run_outcome === "failed" ? "Last run" : "One of the last runs";
  const which = node.type === "dataset" ? "Last load" : run;
  return `${which} ${hasFailed(node) ? "failed" : "aborted"}`;
}

/** Each as [tone, icon, text], the gravest first. */
export function marksOf(node) {
  const failed = node.failed_checks.length;
  return [
    node.failure && [...(hasFailed(node) ? ["bad", "circle-x"] : ["warn", "ban"]), failureText(node)],
    node.late && !(node.failure && node.late.status === "failed") && LATE[node.late.status],
    failed > 0 && ["bad", "circle-exclamation-point", count(failed, "failed check")],
    node.status === "deprecated" && ["warn", "triangle-exclamation-point", "Deprecated"],
    node.status === "certified" && ["good", "badge-check", "Certified"],
    node.dropped && ["", "ban", "Dropped"],
    node.retired && ["", "ban", "Retired"],
  ].filter(Boolean);
}

export const Marks = ({ node }) => html`
  <span class="badges">
    ${marksOf(node).map(([tone, icon, text]) => html`<${Badge} tone=${tone} icon=${icon}>${text}<//>`)}
  </span>
`;

export function Owners({ names }) {
  const one = (owner) => html`<a href=${linkTo("search", { owner })}>${owner}</a>`;
  return html`<span class="owners">${names.map((owner, index) => [index > 0 && ", ", one(owner)])}</span>`;
}
