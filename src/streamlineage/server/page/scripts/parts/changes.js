// A change of the graph, wherever it is listed.
import { words } from "../core/format.js";
import { linkToRun } from "../core/route.js";
import { html } from "../core/ui.js";
import { Badge } from "./widgets.js";

const ACTIONS = { added: ["good", "plus"], removed: ["bad", "minus"], changed: ["info", "pencil"] };

export function What({ change: { kind, action, column } }) {
  const done = action === "updated" || kind === "lifecycle" ? "changed" : action;
  const [tone, icon] = ACTIONS[done];
  return html`<${Badge} tone=${tone} icon=${icon}>${words(kind)} ${column && `${column} `}${done}<//>`;
}

export function Why({ change: { cause, is_undone: undone } }) {
  const kind = cause.kind === "outcome" ? "no data moved in run" : cause.kind;
  const which =
    cause.run_id && cause.job
      ? html`<a href=${linkToRun(cause.job, cause.run_id)}>${cause.run_id}</a>`
      : (cause.method ?? cause.rebuild);
  const code = cause.code_version && ` ·\u00a0code\u00a0${cause.code_version}`;
  return html`${words(kind)} ${which}${code}${undone && cause.kind !== "outcome" && " · undone"}`;
}

/** The time at which the graph did not have it yet. */
export const justBefore = ({ time }) => new Date(Date.parse(time) - 1).toISOString();
