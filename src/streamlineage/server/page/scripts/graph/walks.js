// Loads the graph around a node, and what the user has opened beyond it. Each reply is one walk.

export const DIRECTIONS = ["upstream", "downstream"];

/** Names one side of a node in the address. */
export const sideKey = (id, direction) => `${direction === "upstream" ? "u" : "d"}${id}`;

/** The API counts edges. A step leads from dataset to dataset, so that a walk does not end on a job. */
const edgesFor = (type, steps) => 2 * steps - (type === "job" ? 1 : 0);

export async function loadWalks(get, { start, steps, columns, column, opened, at }) {
  // Today's failures have no place in a picture of the past, and only tables are compared with today's.
  const extras = { columns, column, run_states: !at, at, with_added: Boolean(at) && !columns };
  const ask = ({ type, namespace, name, until }, direction, steps, members) =>
    get("lineage", { type, namespace, name, until, direction, depth: edgesFor(type, steps), members, ...extras });
  let first = await ask(start, "both", steps, true);
  if (!start.type && first.nodes[0].type === "job") first = await ask(first.nodes[0], "both", steps, true);
  const walks = [{ directions: DIRECTIONS, reply: first }];
  const wanted = new Set(column ? [] : opened);
  // A side can be asked for only once an earlier walk has brought its node.
  for (let newest = walks; newest.length; walks.push(...newest)) {
    const nodes = newest.flatMap(({ reply }) => reply.nodes);
    const sides = nodes.flatMap((node) =>
      DIRECTIONS.map((direction) => ({ node, direction, key: sideKey(node.id, direction) })),
    );
    const replies = sides
      .filter(({ key }) => wanted.delete(key))
      .map(({ node, direction, key }) =>
        ask(node, direction, 1).then((reply) => ({ key, directions: [direction], reply }), unlessGone),
      );
    newest = (await Promise.all(replies)).filter(Boolean);
  }
  return walks;
}

function unlessGone(error) {
  if (error.status !== 404) throw error;
}
