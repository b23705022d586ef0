// Shortens names to a width. A name keeps both its ends, and names that would then look alike keep what differs.
const canvas = document.createElement("canvas").getContext("2d");
const family = getComputedStyle(document.body).fontFamily;
const graphemes = new Intl.Segmenter();
const MOST_LETTERS = 80;

export function widthOf(text, font) {
  canvas.font = `${font} ${family}`;
  return Math.ceil(canvas.measureText(text).width);
}

/** A map from each name to its label. */
export function shorten(names, font, width) {
  const labels = new Map();
  const fitted = (make) => {
    let size = MOST_LETTERS;
    while (size > 6 && widthOf(make(size), font) > width) size -= 2;
    return make(size);
  };
  const letters = (name) => Array.from(graphemes.segment(name), (each) => each.segment);
  for (const name of new Set(names)) {
    const all = widthOf(name, font) > width && letters(name);
    labels.set(
      name,
      all ? fitted((size) => keep(all, [0, size / 3], [all.length - (2 * size) / 3, all.length])) : name,
    );
  }
  for (const alike of Map.groupBy([...labels.keys()], (name) => labels.get(name)).values()) {
    if (alike.length === 1) continue;
    const spelled = alike.map(letters);
    spelled.forEach((all, index) => {
      const shared = (other) => (other === all ? 0 : all.findIndex((letter, at) => letter !== other[at]));
      const at = Math.max(...spelled.map(shared));
      labels.set(
        alike[index],
        fitted((size) => keep(all, [at - size / 3, at + size / 3], [all.length - size / 4, all.length])),
      );
    });
  }
  return labels;
}

/** The letters within the ranges, with an ellipsis for each stretch that is left out. */
function keep(letters, ...ranges) {
  const kept = (at) => ranges.some(([from, to]) => at >= from && at < to);
  return letters.map((letter, at) => (kept(at) ? letter : at === 0 || kept(at - 1) ? "…" : "")).join("");
}

/** Breaks a label that is too wide, after a separator if that fits. */
export function inTwoLines(label, font, width) {
  if (widthOf(label, font) <= width) return [label];
  const splits = Array.from(graphemes.segment(label), ({ index }) => [label.slice(0, index), label.slice(index)]);
  const widest = (lines) => Math.max(...lines.map((line) => widthOf(line, font)));
  const neat = splits.filter((lines) => /[\s._/:…-]$/.test(lines[0]) && widest(lines) <= 1.1 * width);
  return d3.least(neat.length ? neat : splits, widest);
}

/** A map from each namespace to its system and host, or to itself where those do not tell it from another. */
export function briefly(namespaces) {
  const groups = Map.groupBy(new Set(namespaces), (each) =>
    each.replace(/^https?:\/\//, "").replace(/^(\w+):\/\/(.+?)(:\d+)?$/, "$1 · $2"),
  );
  return new Map([...groups].flatMap(([brief, alike]) => alike.map((each) => [each, alike.length > 1 ? each : brief])));
}
