// The address is the page's state: #/VIEW?PARAMETERS. Being a fragment, it works under any path prefix.
import { Store } from "./store.js";

function parse() {
  const [, view, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash);
  return { view: view || "search", params: new URLSearchParams(query) };
}

export const route = new Store(parse());
addEventListener("hashchange", () => route.set(parse()));

/** Leaves out what is empty, and repeats a parameter for each item of a list. */
export function queryOf(params) {
  const pairs = Object.entries(params).flatMap(([key, value]) => [value].flat().map((each) => [key, each]));
  return new URLSearchParams(pairs.filter(([, value]) => ![undefined, null, false, ""].includes(value))).toString();
}

export function linkTo(view, params = {}) {
  const query = queryOf(params);
  return `#/${view}${query && "?"}${query}`;
}

/** The present address, with some parameters changed. */
export function linkWith(changes) {
  const { view, params } = route.value;
  const kept = Object.fromEntries([...params.keys()].map((key) => [key, params.getAll(key)]));
  return linkTo(view, { ...kept, ...changes });
}

export const linkToNode = ({ type, namespace, name }, more = {}) => linkTo("graph", { type, namespace, name, ...more });

export const linkToRun = (job, run) => linkToNode({ ...job, type: "job" }, { tab: "runs", run });

export function go(link, { replace = false } = {}) {
  if (link === location.hash) return;
  history[replace ? "replaceState" : "pushState"](null, "", link);
  route.set(parse());
}
