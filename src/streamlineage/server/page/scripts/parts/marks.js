// What is said of a dataset or job wherever it is listed.
import { count } from "../core/format.js";
import { linkTo } from "../core/route.js";
import { html } from "../core/ui.js";
import { Badge } from "./widgets.js";

export const hasFailed = (job) => job.latest_run_outcome === "failed" && job.latest_run_state !== "ABORT";

/** Each as [tone, icon, text], the gravest first. */
export function marksOf(node) {
  const failed = node.failed_checks.length;
  return [
    hasFailed(node) && ["bad", "circle-x", "Last run failed"],
    failed > 0 && ["bad", "circle-x", count(failed, "failed check")],
    node.latest_run_state === "ABORT" && ["warn", "ban", "Last run aborted"],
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

/** Search finds a node by its own owners alone, so those that are `inherited` are no links. */
export function Owners({ names, inherited }) {
  const one = (owner) => (inherited ? owner : html`<a href=${linkTo("search", { owner })}>${owner}</a>`);
  return html`<span class="owners">${names.map((owner, index) => [index > 0 && ", ", one(owner)])}</span>`;
}
