// Any list of the API as CSV, in the form that the commands write for spreadsheets.
const FORMULA = /^'*\s*[=+\-@\t\r\n]/;

export function csvOf(items) {
  const rows = items.map((item) => new Map(cellsOf(item)));
  const all = [...new Set(rows.flatMap((row) => [...row.keys()]))];
  // What is an object in one row and null in another needs no column of its own.
  const header = all.filter((name) => name !== "id" && !all.some((other) => other.startsWith(`${name}.`)));
  const lines = [header, ...rows.map((row) => header.map((name) => row.get(name)))];
  return `\uFEFF${lines.map((line) => `${line.map(quoted).join(",")}\r\n`).join("")}`;
}

const isObject = (value) => value !== null && typeof value === "object";

/** A nested field gets a column of its own, and a list shares one. */
const cellsOf = (item, prefix = "") =>
  Object.entries(item).flatMap(([name, value]) => {
    if (Array.isArray(value)) return [[prefix + name, value.map(inWords).join("; ")]];
    return isObject(value) ? cellsOf(value, `${prefix}${name}.`) : [[prefix + name, value]];
  });

const inWords = (value) => (isObject(value) ? JSON.stringify(value) : value);

/** Text that a spreadsheet would run as a formula gets a leading apostrophe. */
function quoted(value) {
  if (typeof value !== "string") return value ?? "";
  return `"${(FORMULA.test(value) ? `'${value}` : value).replaceAll('"', '""')}"`;
}
