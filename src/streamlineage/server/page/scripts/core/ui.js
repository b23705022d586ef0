// The rendering library. A value in an html`` template becomes text or an attribute, never markup.
import htm from "../../vendor/htm.js";
import { h } from "../../vendor/preact.js";

export { h, render } from "../../vendor/preact.js";
export { useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState } from "../../vendor/preact-hooks.js";

export const html = htm.bind(h);

export const classes = (...names) => names.filter(Boolean).join(" ");
