// A text field that is a parameter of the address, and takes effect as one types.
import { go } from "../core/route.js";
import { html, useLayoutEffect, useRef } from "../core/ui.js";

const PAUSE_MS = 150;

/** One spell of typing makes one entry in the history. */
export function FilterInput({ value, linkFor, ...rest }) {
  const input = useRef();
  const typing = useRef({}).current;
  useLayoutEffect(() => {
    if (!typing.timer && input.current.value.trim() !== value) input.current.value = value;
  }, [value]);
  useLayoutEffect(() => {
    addEventListener("hashchange", cancel);
    return () => {
      cancel();
      removeEventListener("hashchange", cancel);
    };
  }, []);

  function cancel() {
    typing.timer = clearTimeout(typing.timer);
  }
  function apply() {
    cancel();
    go(linkFor(input.current.value.trim()), { replace: typing.link === location.hash });
    typing.link = location.hash;
  }
  function onInput() {
    cancel();
    typing.timer = setTimeout(apply, PAUSE_MS);
  }
  function onKeyDown(event) {
    if (event.key !== "Enter" || event.isComposing) return;
    apply();
    typing.link = null;
  }
  return html`
    <input
      ref=${input}
      type="search"
      autocomplete="off"
      spellcheck=${false}
      onInput=${onInput}
      onKeyDown=${onKeyDown}
      ...${rest}
    />
  `;
}
