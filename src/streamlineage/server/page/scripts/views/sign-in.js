import { get, key } from "../core/api.js";
import { sentence } from "../core/format.js";
import { html, useEffect, useRef, useState } from "../core/ui.js";
import { State } from "../parts/states.js";
import { useTitle } from "../parts/widgets.js";

const UNKNOWN = "This server does not know that key.";
const BLIND = "That key's role may not read lineage.";

/** Without `me`, the key that was kept has been refused. */
export function SignIn({ me }) {
  useTitle("Sign in");
  const input = useRef();
  const [problem, setProblem] = useState(me ? me.key_name && BLIND : "Your key is no longer accepted.");
  useEffect(() => input.current.focus(), []);

  async function onSubmit(event) {
    event.preventDefault();
    const secret = input.current.value.trim();
    if (!/^[ -~]+$/.test(secret)) return setProblem(UNKNOWN);
    try {
      if (!(await get("me", {}, { secret })).may_read) setProblem(BLIND);
      else if (secret === key.value) location.reload();
      else key.set(secret);
    } catch (error) {
      setProblem(error.status === 401 ? UNKNOWN : sentence(error.message));
    }
  }
  return html`
    <${State} icon="key-round" title="This server needs a key">
      <p>
        Whoever runs it makes one with <code>streamlineage keys new</code>
        . The key is kept in this tab alone, until you sign out or close it.
      </p>
      <form class="sign-in" onSubmit=${onSubmit}>
        <input ref=${input} type="password" aria-label="Key" placeholder="Your key" autocomplete="off" required />
        <button class="button primary">Sign in</button>
      </form>
      <p class="bad" role="alert">${problem}</p>
    <//>
  `;
}
