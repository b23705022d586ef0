// Gives every node a box and every edge a path, from dagre's layered layout. The sizes agree with graph.css.
import { Graph, layout } from "../../vendor/dagre.js";
import { briefly, inTwoLines, shorten, widthOf } from "./labels.js";

const HEAD = 46;
const ROW = 22;
const DISC = 30;
const BEND = 44;
const FONTS = { name: "600 13px", small: "11px", job: "11.5px", column: "12px" };
const CARD = { padding: 24, least: 108, leastWithRows: 184, most: 224, icon: 16 };
const JOB = { least: 64, most: 104, height: 64 };

const curve = d3.line().curve(d3.curveBumpX);

/** Adds `label`, `width` and `height` to each node. */
export function measure(nodes) {
  const all = (type, field) => nodes.filter((node) => node.type === type).map((node) => node[field]);
  const datasets = shorten(all("dataset", "name"), FONTS.name, CARD.most - CARD.padding);
  const brief = briefly(all("dataset", "namespace"));
  const spaces = shorten(brief.values(), FONTS.small, 140);
  const jobs = shorten(all("job", "name"), FONTS.job, 1.8 * JOB.most);
  const writers = shorten(
    nodes.flatMap((node) => node.via?.map(({ job }) => job.name) ?? []),
    FONTS.small,
    160,
  );
  return nodes.map((node) => {
    if (node.type === "fold") return { ...node, width: 140, height: HEAD };
    if (node.type === "job") {
      const lines = inTwoLines(jobs.get(node.name), FONTS.job, JOB.most);
      return {
        ...node,
        lines,
        width: Math.max(JOB.least, ...lines.map((line) => widthOf(line, FONTS.job))),
        height: JOB.height,
      };
    }
    const [label, space] = [datasets.get(node.name), spaces.get(brief.get(node.namespace))];
    const via = node.via?.map((each) => ({ ...each, label: writers.get(each.job.name) }));
    const noted = (via ?? []).map(({ label, edge }) => (edge.look === "observed" ? label : `${label}   ${edge.look}`));
    const smalls = [space, ...noted].map((text) => widthOf(text, FONTS.small) + CARD.icon + 2);
    const columnsNeed = Math.min(
      CARD.most,
      d3.max(node.rows ?? [], (row) => widthOf(row.name, FONTS.column) + 90) ?? 0,
    );
    const least = node.rows?.length ? CARD.leastWithRows : CARD.least;
    const width = Math.max(least, columnsNeed, Math.max(widthOf(label, FONTS.name), ...smalls) + CARD.padding);
    const columns = shorten(node.rows?.map((row) => row.name) ?? [], FONTS.column, width - 90);
    const rows = node.rows?.map((row) => ({ ...row, label: columns.get(row.name) }));
    const lines = (rows?.length ?? 0) + (node.spare ? 1 : 0) + (via?.length ?? 0);
    return { ...node, label, space, rows, via, width, height: HEAD + lines * ROW };
  });
}

/** A long graph is packed so that it fits legibly, unless it is too big to fit in any case. */
export function gapsFor(nodes, columns) {
  const layers = new Set(nodes.map(({ side, depth }) => `${side} ${depth}`)).size;
  if (columns) return { ranksep: layers <= 5 ? 110 : 64, nodesep: 24, edgesep: 24 };
  return { ranksep: layers <= 5 || nodes.length > 45 ? 64 : layers <= 7 ? 40 : 26, nodesep: 18, edgesep: 12 };
}

/** Equal for scenes that are laid out alike, so that fresh evidence alone moves nothing. */
export const shapeOf = (nodes, edges) =>
  JSON.stringify([nodes.map(({ id, width, height }) => [id, width, height]), edges.map(({ id }) => id)]);

/**
 * Gives each node's centre, and the points that edges pass. Nodes keep the order that they had among the `earlier`
 * centres, and the head of `anchor` keeps its place.
 */
export function arrange(nodes, edges, gaps, anchor, earlier = new Map()) {
  const graph = new Graph().setGraph({ rankdir: "LR", ...gaps });
  const numbers = new Map(nodes.map(({ id }, index) => [id, `n${index}`]));
  for (const { id, type, width, height } of nodes)
    graph.setNode(numbers.get(id), { width, height, airy: type === "job" });
  for (const { source, target } of edges)
    if (source !== target) graph.setEdge(numbers.get(source), numbers.get(target), {});
  const staying = d3.sort(earlier.keys(), (id) => earlier.get(id).y).filter((id) => numbers.has(id));
  const constraints = d3
    .groups(staying, (id) => Math.round(earlier.get(id).x))
    .flatMap(([, layer]) => d3.pairs(layer, (left, right) => ({ left: numbers.get(left), right: numbers.get(right) })));
  layout(graph, { constraints });

  const [fixed, at] = [graph.node(numbers.get(anchor)), earlier.get(anchor)];
  const [dx, dy] = at ? [at.x - fixed.x, at.y - fixed.y + (fixed.height - at.height) / 2] : [0, 0];
  const moved = (point) => ({ ...point, x: point.x + dx, y: point.y + dy });
  const centres = new Map(nodes.map(({ id }) => [id, moved(graph.node(numbers.get(id)))]));
  // A job's box is mostly air, in which its edges may bend where the layers are close.
  const solid = ({ airy, width }) => (airy ? Math.max(DISC + 16, width - 2 * Math.max(0, BEND - gaps.ranksep)) : width);
  const widths = d3.rollup(
    centres.values(),
    (layer) => d3.max(layer, solid),
    (box) => Math.round(box.x),
  );
  const halfRank = (x) => (widths.get(Math.round(x)) ?? 0) / 2;
  const passes = (source, target) =>
    graph
      .edge(numbers.get(source), numbers.get(target))
      .points.slice(1, -1)
      .map(moved)
      .filter(({ x }) => halfRank(x));
  return { centres, halfRank, passes };
}

/** How far below its centre an edge meets a node. A column that is left out is met at the row that counts them. */
function meets(node, column) {
  if (node.type !== "dataset") return 0;
  const top = -node.height / 2;
  if (column == null) return top + HEAD / 2;
  const row = node.rows.findIndex(({ name }) => name === column);
  return top + HEAD + ((row < 0 ? node.rows.length : row) + 0.5) * ROW;
}

/** Edges run level across a layer and bend only between layers, so that none crosses a card. */
export function pathOf(edge, source, target, { centres, halfRank, passes }) {
  const [from, to] = [centres.get(source.id), centres.get(target.id)];
  const [y1, y2] = [from.y + meets(source, edge.source_column), to.y + meets(target, edge.target_column)];
  const half = (node) => (node.type === "job" ? DISC : node.width) / 2;
  if (source === target) {
    const x = from.x + half(source);
    return {
      d: `M${x},${y1 - 4}C${x + 36},${y1 - 12} ${x + 36},${y2 + 12} ${x + 2},${y2 + 4}`,
      middle: [x + 27, (y1 + y2) / 2],
    };
  }
  const way = Math.sign(to.x - from.x);
  // An edge that leads back runs beside the one that leads there.
  const aside = way < 0 ? 9 : 0;
  const points = [
    [from.x + way * half(source), y1 + aside],
    [from.x + way * halfRank(from.x), y1 + aside],
    ...passes(source.id, target.id).flatMap(({ x, y }) =>
      [-way, way].map((side) => [x + side * halfRank(x), y + (edge.lane ?? 0)]),
    ),
    [to.x - way * Math.max(halfRank(to.x), half(target) + 7), y2 + aside],
    [to.x - way * (half(target) + 1), y2 + aside],
  ];
  const [before, after] = source.type === "job" ? points.slice(1, 3) : points.slice(-3, -1);
  return { d: curve(points), middle: [(before[0] + after[0]) / 2, (before[1] + after[1]) / 2] };
}
