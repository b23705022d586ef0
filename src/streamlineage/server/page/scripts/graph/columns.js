// Turns a scene of tables into one of columns: datasets get rows, and steps between columns stand in for their jobs.
import { DIRECTIONS, sideKey } from "./walks.js";
import { edgeId } from "./scene.js";

const MOST_ROWS = 12;
const LANES = 22;

function lookOf({ gap, inferred, masked, transformation }) {
  if (gap) return "gap";
  if (inferred) return "inferred";
  if (masked) return "masked";
  if (transformation === "INDIRECT") return "indirect";
  return masked === false ? "direct" : "unreported";
}

export function withColumns(scene, walks, { column, unfolded }) {
  const shown = new Set(scene.nodes.map((node) => node.id));
  const byId = walks
    .flatMap(({ reply }) => reply.column_edges)
    .map((step) => [
      JSON.stringify([step.source_column, step.target_column]) + step.source + step.job + step.target,
      step,
    ]);
  const steps = [...new Map(byId)]
    .filter(([, step]) => [step.source, step.target].every((id) => shown.has(id)))
    // A collapsed job is in no reply, and its steps stand without it.
    .filter(([, step]) => shown.has(step.job) || !scene.known.has(step.job))
    .map(([id, step]) => ({ ...step, id, look: lookOf(step) }));
  // Steps between the same two datasets share a route, on which each has a lane.
  for (const together of Map.groupBy(steps, (step) => edgeId(step.source, step.target)).values()) {
    for (const [index, step] of together.entries()) {
      step.lane = (index - (together.length - 1) / 2) * Math.min(5, LANES / together.length);
    }
  }

  // A job stays where steps do not account for all its edges, as when it writes nothing.
  const stepsOf = Map.groupBy(steps, (step) => step.job);
  const explained = new Set(steps.flatMap(({ source, job, target }) => [edgeId(source, job), edgeId(job, target)]));
  const loose = scene.edges.filter((edge) => !explained.has(edge.id) && (!column || edge.look === "fold"));
  const kept = new Set(loose.flatMap((edge) => [edge.source, edge.target]));
  const passed = new Map(scene.nodes.filter(({ id }) => stepsOf.has(id) && !kept.has(id)).map((job) => [job.id, job]));
  const followed = Map.groupBy(walks[0].reply.followed, (each) => each.node);

  const nodes = scene.nodes
    .filter((node) => !passed.has(node.id))
    .map((node) => {
      if (node.type !== "dataset")
        return { ...node, doubted: Boolean(column) && node.type === "job" && !stepsOf.has(node.id) };
      const asked = node.id === scene.start ? column : null;
      const rows = rowsOf(node, steps, {
        followed: column && (followed.get(node.id) ?? []),
        asked,
        // Nothing is said of a column that may not exist.
        masking: !walks[0].reply.warning && walks[0].reply.masking,
        all: unfolded.includes(node.id),
      });
      const via = scene.edges.filter((edge) => edge.target === node.id && passed.has(edge.source));
      const handles = column ? {} : handlesOf(node, scene.edges, passed);
      return { ...node, ...rows, handles, via: via.map((edge) => ({ job: passed.get(edge.source), edge })) };
    });
  const edges = scene.edges.filter((edge) => !passed.has(edge.source) && !passed.has(edge.target));
  return { ...scene, nodes, edges: [...edges, ...steps], tableEdges: scene.edges };
}

/** The columns that have steps are the last to be left out. While one is followed, the others are left out. */
function rowsOf(node, steps, { followed, asked, masking, all }) {
  const linked = new Set(
    steps
      .flatMap((step) => [step.source === node.id && step.source_column, step.target === node.id && step.target_column])
      .filter(Boolean),
  );
  const types = new Map(node.columns?.map(({ name, type }) => [name, type]));
  const chosen =
    asked &&
    ([asked].find((name) => types.has(name)) ??
      [...types.keys()].find((name) => name.toLowerCase() === asked.toLowerCase()) ??
      asked);
  if (chosen) linked.add(chosen);
  const names = [...new Set([...types.keys(), ...linked])];
  const first = followed ? [...linked] : [...linked, ...names.filter((name) => !linked.has(name))];
  const few = new Set(first.slice(0, first.length === MOST_ROWS + 1 ? undefined : MOST_ROWS));
  const fates = new Map((followed || []).toReversed().map((each) => [each.column, each]));
  const rows = names
    .filter((name) => all || few.has(name) || name === chosen)
    .map((name) => ({
      name,
      type: types.get(name),
      chosen: name === chosen,
      aside: Boolean(followed) && !linked.has(name),
      fate: name === chosen ? masking && { masking } : fates.get(name),
    }));
  const spare = names.filter((name) => !few.has(name) && name !== chosen).length;
  return { rows, spare, unfolded: all, doubted: Boolean(followed) && followed.some((each) => each.column === null) };
}

/** A dataset takes over the hidden neighbours of the jobs that are passed over beside it. */
function handlesOf(node, edges, passed) {
  const handles = { ...node.handles };
  for (const direction of DIRECTIONS) {
    const [near, far] = direction === "upstream" ? ["target", "source"] : ["source", "target"];
    const beyond = edges
      .filter((edge) => edge[near] === node.id)
      .map((edge) => passed.get(edge[far])?.handles[direction]);
    const sides = [handles[direction], ...beyond].filter((handle) => handle?.hidden && !handle.apart);
    const hidden = sides.reduce((sum, handle) => sum + handle.hidden, 0);
    if (hidden)
      handles[direction] = { key: sideKey(node.id, direction), hidden, reopens: sides.map((handle) => handle.key) };
  }
  return handles;
}
