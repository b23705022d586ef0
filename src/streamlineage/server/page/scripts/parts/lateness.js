// Which of some datasets are late. It is asked for apart from them, since it may take longer.
import { useLoaded } from "../core/loading.js";
import { useMemo } from "../core/ui.js";

/** So that no address is too long for a proxy. */
const NAMES_AT_ONCE = 40;

/** By `late`'s status: [tone, icon, text]. */
export const LATE = {
  failed: ["bad", "circle-x", "Last load failed"],
  overdue: ["warn", "hourglass", "Overdue"],
  waiting: ["warn", "hourglass", "Held up"],
  stale: ["warn", "hourglass", "Built from old data"],
};

const keyOf = ({ namespace, name }) => JSON.stringify([namespace, name]);
const isCurrent = (node) => node.type === "dataset" && !node.until;

/** Gives a function that adds `late` to a node: its row in the answer of `late`, if it has one. */
export function useLateness(nodes) {
  const names = [...new Set(nodes.filter(isCurrent).map(({ namespace, name }) => `${namespace}/${name}`))].sort();
  async function load(get) {
    const rows = [];
    for (let at = 0; at < names.length; at += NAMES_AT_ONCE)
      rows.push(...(await get("late/datasets", { name: names.slice(at, at + NAMES_AT_ONCE), limit: 1000 })).items);
    return new Map(rows.map((row) => [keyOf(row), row]));
  }
  const { data } = useLoaded(JSON.stringify(names), load, { subject: "late", live: false, everyMs: 10_000 });
  return useMemo(() => (node) => ({ ...node, late: isCurrent(node) && data?.get(keyOf(node)) }), [data]);
}
