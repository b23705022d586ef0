// A moment that is a parameter of the address. It is in UTC, as every exact time on the page is.
import { go, linkWith } from "../core/route.js";
import { html, useLayoutEffect, useRef, useState } from "../core/ui.js";
import { Icon } from "./icon.js";
import { IconButton } from "./widgets.js";

/** `also` are the other parameters that a new time changes. With an `opener`, a button stands in while it is empty. */
export function TimeField({ label, parameter, value, also = {}, opener }) {
  const [opened, setOpened] = useState(false);
  const input = useRef();
  const set = (time) => go(linkWith({ ...also, [parameter]: time, page: null }));
  useLayoutEffect(() => {
    const time = /^\d{4}-/.test(value) ? Date.parse(value) : NaN;
    if (input.current && document.activeElement !== input.current)
      input.current.value = Number.isNaN(time) ? "" : new Date(time).toISOString().slice(0, 19);
  }, [value]);
  useLayoutEffect(() => void (opened && input.current.focus()), [opened]);
  if (opener && !opened && !value)
    return html`
      <button type="button" class="button" onClick=${() => setOpened(true)}><${Icon} name="clock" />${opener}</button>
    `;
  const onChange = ({ target }) => target.validity.valid && set(target.value && `${target.value}Z`);
  return html`
    <span class="time-field">
      <label>
        <span class="muted">${label}</span>
        <input
          ref=${input}
          type="datetime-local"
          step="1"
          min="1970-01-01T00:00"
          max="9999-12-31T00:00"
          onChange=${onChange}
        />
        <span class="muted">UTC</span>
      </label>
      ${value && html`<${IconButton} icon="x" label="Clear the time" onClick=${() => set(null)} />`}
    </span>
  `;
}
