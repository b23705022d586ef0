// What the address says about a graph, and the addresses that its controls lead to.
import { linkToNode, linkWith, route } from "../core/route.js";

export const STEPS = [1, 2, 3, 5, 10];
const USUAL_STEPS = { tables: 2, columns: 1, following: 10 };

export function readAddress(params) {
  const [type, namespace, name, until, column] = ["type", "namespace", "name", "until", "column"].map((each) =>
    params.get(each),
  );
  const columns = params.has("columns") || Boolean(column);
  const usual = USUAL_STEPS[column ? "following" : columns ? "columns" : "tables"];
  const steps = STEPS.find((each) => String(each) === params.get("steps")) ?? usual;
  return {
    start: { type, namespace, name, until },
    columns,
    column,
    steps,
    opened: params.getAll("open"),
    at: params.get("at"),
  };
}

const all = (parameter) => route.value.params.getAll(parameter);

export function linkToggling({ key, hidden, reopens = [] }) {
  const open = all("open").filter((each) => each !== key);
  const shut = all("shut").filter((each) => each !== key && !reopens.includes(each));
  return linkWith(hidden ? { open: [...open, key], shut } : { open, shut: [...shut, key] });
}

export function linkUnfolding({ id, unfolded }) {
  return linkWith({ whole: unfolded ? all("whole").filter((each) => each !== id) : [...all("whole"), id] });
}

/** What the side panel keeps in the address goes when it turns to something else. */
export const linkInPanel = (changes) =>
  linkWith({ tab: null, run: null, state: null, of: null, filter: null, page: null, panel: null, ...changes });

export const linkSelecting = (id, more) => linkInPanel({ select: id, ...more });

const kept = (parameter) => route.value.params.get(parameter);

export const linkFollowing = (node, column) =>
  linkToNode(node, { until: node.until, column, tab: "schema", at: kept("at") });

export const linkAround = (node) => linkToNode(node, { until: node.until, columns: kept("columns"), at: kept("at") });
