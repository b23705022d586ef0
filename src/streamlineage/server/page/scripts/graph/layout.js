// Gives every node a box and every edge a path, from dagre's layered layout. The sizes agree with graph.css.
import { Graph, layout } from "../../vendor/dagre.js";
import { shorten, widthOf } from "./labels.js";

const HEAD = 46;
const ROW = 22;
const DISC = 30;
const RANK_GAP = { tables: 34, columns: 96 };
const CARD = { font: "600 12.5px", small: "11px", frame: 52, least: 132, most: 250 };
const JOB = { font: "11px", least: 76, most: 150, height: DISC + 2 * 17 };
const MARK = 17;

const curve = d3.line().curve(d3.curveBumpX);

/** Adds `label`, `width` and `height` to each node. */
export function measure(nodes, marksOf) {
  const names = (type) => nodes.filter((node) => node.type === type).map((node) => node.name);
  const room = CARD.most - CARD.frame - MARK;
  const datasets = shorten(names("dataset"), CARD.font, room);
  const spaces = shorten(nodes.map((node) => node.namespace ?? ""), CARD.small, room);
  const jobs = shorten(names("job"), JOB.font, JOB.most - 6);
  const writers = shorten(nodes.flatMap((node) => node.via?.map(({ job }) => job.name) ?? []), JOB.font, 170);
  return nodes.map((node) => {
    if (node.type === "fold") return { ...node, width: 168, height: HEAD };
    if (node.type === "job") {
      const label = jobs.get(node.name);
      return { ...node, label, width: Math.max(JOB.least, widthOf(label, JOB.font) + 6), height: JOB.height };
    }
    const [label, space] = [datasets.get(node.name), spaces.get(node.namespace)];
    const text = Math.max(widthOf(label, CARD.font) + MARK * marksOf(node).length, widthOf(space, CARD.small));
    const width = Math.max(node.rows ? 216 : CARD.least, text + CARD.frame);
    const columns = shorten(node.rows?.map((row) => row.name) ?? [], "12px", width - 84);
    const rows = node.rows?.map((row) => ({ ...row, label: columns.get(row.name) }));
    const via = node.via?.map((each) => ({ ...each, label: writers.get(each.job.name) }));
    const lines = (rows?.length ?? 0) + (node.spare ? 1 : 0) + (via?.length ?? 0);
    return { ...node, label, space, rows, via, width, height: HEAD + lines * ROW };
  });
}

/** Equal for scenes that are laid out alike, so that fresh evidence alone moves nothing. */
export const shapeOf = (nodes, edges) => JSON.stringify([nodes.map(({ id, width, height }) => [id, width, height]), edges.map(({ id }) => id)]);

/** Gives the centre of each node, and the points that edges pass. With `at`, the head of the node `anchor` is put there. */
export function arrange(nodes, edges, mode, anchor, at) {
  const graph = new Graph().setGraph({ rankdir: "LR", ranksep: RANK_GAP[mode], nodesep: mode === "tables" ? 10 : 22, edgesep: 12 });
  const numbers = new Map(nodes.map(({ id }, index) => [id, `n${index}`]));
  for (const { id, width, height } of nodes) graph.setNode(numbers.get(id), { width, height });
  for (const { source, target } of edges) if (source !== target) graph.setEdge(numbers.get(source), numbers.get(target), {});
  layout(graph);

  const fixed = graph.node(numbers.get(anchor));
  const [dx, dy] = at ? [at.x - fixed.x, at.y - fixed.y + (fixed.height - at.height) / 2] : [0, 0];
  const moved = (point) => ({ ...point, x: point.x + dx, y: point.y + dy });
  const centres = new Map(nodes.map(({ id }) => [id, moved(graph.node(numbers.get(id)))]));
  const widths = d3.rollup(centres.values(), (layer) => d3.max(layer, (box) => box.width), (box) => Math.round(box.x));
  const halfRank = (x) => (widths.get(Math.round(x)) ?? 0) / 2;
  const passes = (source, target) =>
    graph.edge(numbers.get(source), numbers.get(target)).points.slice(1, -1).map(moved).filter(({ x }) => halfRank(x));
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
    return { d: `M${x},${y1 - 4}C${x + 36},${y1 - 12} ${x + 36},${y2 + 12} ${x + 2},${y2 + 4}`, middle: [x + 27, (y1 + y2) / 2] };
  }
  const way = Math.sign(to.x - from.x);
  // An edge that leads back runs beside the one that leads there.
  const aside = way < 0 ? 9 : 0;
  const points = [
    [from.x + way * half(source), y1 + aside],
    [from.x + way * halfRank(from.x), y1 + aside],
    ...passes(source.id, target.id).flatMap(({ x, y }) => [-way, way].map((side) => [x + side * halfRank(x), y])),
    [to.x - way * Math.max(halfRank(to.x), half(target) + 7), y2 + aside],
    [to.x - way * (half(target) + 1), y2 + aside],
  ];
  const [before, after] = source.type === "job" ? points.slice(1, 3) : points.slice(-3, -1);
  return { d: curve(points), middle: [(before[0] + after[0]) / 2, (before[1] + after[1]) / 2] };
}
