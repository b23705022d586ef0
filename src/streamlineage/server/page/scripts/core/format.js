// Numbers, times and names, as people read them.
const UNITS = [
  ["year", 365 * 86400],
  ["month", 30 * 86400],
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];
const relative = new Intl.RelativeTimeFormat("en", { numeric: "always" });

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun, plural = `${noun}s`) => `${number(value)} ${value === 1 ? noun : plural}`;

/** Rounded down, so that 100% means all. */
export const percent = (ratio) => `${Math.floor(ratio * 1000 + 1e-9) / 10}%`;

export function ago(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const [unit, size] = UNITS.find(([, size]) => Math.abs(seconds) >= size) ?? [];
  return unit ? relative.format(Math.trunc(seconds / size), unit) : "just now";
}

export const exactly = (time) => `${time.slice(0, 10)} ${time.slice(11, 19)} UTC`;

export function duration(seconds) {
  if (seconds < 10) return `${+seconds.toFixed(2)} s`;
  const whole = Math.round(seconds);
  const parts = [
    [Math.floor(whole / 86400), "d"],
    [Math.floor(whole / 3600) % 24, "h"],
    [Math.floor(whole / 60) % 60, "min"],
    [whole % 60, "s"],
  ];
  const first = parts.findIndex(([value]) => value);
  return parts
    .slice(first, first + 2)
    .filter(([value]) => value)
    .map((part) => part.join(" "))
    .join(" ");
}

export const between = (from, to) => duration((Date.parse(to) - Date.parse(from)) / 1000);

export const sentence = (text) => `${text[0].toUpperCase()}${text.slice(1)}${/[.?!]$/.test(text) ? "" : "."}`;

export const words = (identifier) =>
  identifier[0].toUpperCase() + identifier.slice(1).toLowerCase().replace(/[_-]/g, " ");

export const tagText = ({ key, value }) => (!value || value === "true" ? key : `${key}=${value}`);

const PLAINER = { ø: "o", ł: "l", đ: "d", ı: "i", æ: "ae", œ: "oe", ß: "ss" };

/** Without letter case or accents, as the server's search compares text. */
export const folded = (text) =>
  text
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\u0300-\u036f]|[øłđıæœß]/g, (letter) => PLAINER[letter] ?? "");
