// What to draw: the walks joined, less what the user has collapsed. It touches no document.
import { DIRECTIONS, sideKey } from "./walks.js";

const ENDS = { upstream: ["target", "source"], downstream: ["source", "target"] };

export const edgeId = (source, target) => `${source}>${target}`;

/**
 * Gives {start, members, known, nodes, edges}.
 * A node has `handles` by direction: {key, hidden} to expand, or {key} to collapse.
 * A hub's neighbours are one node of the type "fold". While a column is followed, nothing expands.
 * A pipeline is drawn as its jobs, of which there are `members`.
 */
export function buildScene(walks, collapsed, following, withLateness) {
  const known = new Map(
    walks.toReversed().flatMap(({ reply }) => reply.nodes.map((node) => [node.id, withLateness(node)])),
  );
  const allEdges = new Map(
    walks.flatMap(({ reply }) => reply.edges.map((edge) => [edgeId(edge.source, edge.target), edge])),
  );
  const routes = walks.map(routeOf);
  const shut = new Set(following ? [] : collapsed);
  const shown = following ? new Set(known.keys()) : reach(routes, shut);
  const edges = [...allEdges]
    .filter(([, edge]) => shown.has(edge.source) && shown.has(edge.target))
    .map(([id, edge]) => ({ ...edge, id, look: edge.change_since ?? edge.confidence }));
  const drawn = Map.groupBy(
    edges.flatMap((edge) => DIRECTIONS.map((each) => ({ edge, key: sideKey(edge[ENDS[each][0]], each) }))),
    ({ key }) => key,
  );
  const folded = new Set(walks.flatMap(foldedSides));
  const { start, member_count: members } = walks[0].reply;
  const related = reach(
    routes.filter((_, index) => !isApart(known, walks[index].key)),
    shut,
  );
  const isDrawn = (id) => id !== start || !members || DIRECTIONS.some((each) => drawn.has(sideKey(id, each)));
  const nodes = [...shown]
    .filter(isDrawn)
    .map((id) => ({ ...known.get(id), apart: !following && !related.has(id), handles: {} }));

  for (const node of [...nodes]) {
    for (const direction of DIRECTIONS) {
      const key = sideKey(node.id, direction);
      // In a picture of the past, a node counts the neighbours that it had then.
      const counted = drawn.get(key)?.filter(({ edge }) => edge.look !== "added" || node.change_since === "added");
      const hidden = node[direction].total - (counted?.length ?? 0);
      const isFolded = hidden > 0 && folded.has(key) && !shut.has(key);
      if (isFolded) {
        const [near, far] = ENDS[direction];
        nodes.push({ type: "fold", id: key, of: node, direction, hidden, handles: {} });
        edges.push({ id: `fold ${key}`, look: "fold", [near]: node.id, [far]: key });
      }
      if (following) continue;
      if (hidden > 0 && !isFolded) node.handles[direction] = { key, hidden, apart: isApart(known, key) };
      else if (isFolded || (drawn.has(key) && reach(routes, new Set([...shut, key])).size < shown.size))
        node.handles[direction] = { key };
    }
  }
  return { start, members, known, nodes, edges };
}

/** Whether the server went through a job and left out the rest of this side, as with a mapped task's other copies. */
function isApart(known, key) {
  const [direction, node] = [DIRECTIONS.find((each) => key?.startsWith(sideKey("", each))), known.get(key?.slice(1))];
  return node?.type === "job" && node.side === direction && node[direction].more > 0 && !node[direction].cut;
}

/** Hubs, and a side that was opened and still did not fit. */
function foldedSides({ key, reply }) {
  const hubs = reply.nodes.flatMap((node) =>
    DIRECTIONS.filter((each) => node[each].cut === "fold").map((each) => sideKey(node.id, each)),
  );
  return key ? [key, ...hubs] : hubs;
}

function routeOf({ directions, reply }) {
  const ways = directions.map((direction) => [direction, Map.groupBy(reply.edges, (edge) => edge[ENDS[direction][0]])]);
  return { start: reply.start, starts: reply.nodes.filter(({ depth }) => depth === 0).map(({ id }) => id), ways };
}

/** The nodes that the walks come to without passing a side that is shut. */
function reach(routes, shut) {
  const shown = new Set([routes[0].start]);
  const waiting = new Set(routes);
  const ready = () => [...waiting].find(({ start }) => shown.has(start));
  for (let route = ready(); route; route = ready()) {
    waiting.delete(route);
    for (const [direction, exits] of route.ways) {
      const seen = new Set(route.starts);
      for (const id of seen) {
        shown.add(id);
        if (shut.has(sideKey(id, direction))) continue;
        for (const edge of exits.get(id) ?? []) seen.add(edge[ENDS[direction][1]]);
      }
    }
  }
  return shown;
}
