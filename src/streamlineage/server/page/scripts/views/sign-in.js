import { get, key } from "../core/api.js";
import { sentence } from "../core/format.js";
import { useLoaded } from "../core/loading.js";
import { goToProvider, signInProblem } from "../core/provider.js";
import { html, useEffect, useRef, useState } from "../core/ui.js";
import { State } from "../parts/states.js";
import { useTitle } from "../parts/widgets.js";

const UNKNOWN = "This server does not know that key.";
const BLIND = "That key's role may not read lineage.";

/** Without `me`, the key or session that was kept has been refused. */
export function SignIn({ me }) {
  useTitle("Sign in");
  const input = useRef();
  const button = useRef();
  const [problem, setProblem] = useState(signInProblem ? `Not signed in: ${signInProblem}.` : problemOf(me));
  const { data } = useLoaded("offer", async () => me ?? get("me", {}, { secret: null }), { live: false });
  const offered = (me ?? data)?.offers_sign_in;
  useEffect(() => (offered ? button : input).current.focus(), [offered]);

  const signIn = () => goToProvider().catch((error) => setProblem(sentence(error.message)));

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
    <${State} icon="key-round" title=${offered ? "Sign in" : "This server needs a key"}>
      ${
        offered
          ? html`
              <button ref=${button} type="button" class="button primary" onClick=${signIn}>
                Sign in with your account
              </button>
              <p>Or use a key. You stay signed in in this tab alone, until you sign out or close it.</p>
            `
          : html`
              <p>
                Whoever runs it makes one with <code>streamlineage keys new</code>
                . The key is kept in this tab alone, until you sign out or close it.
              </p>
            `
      }
      <form class="sign-in" onSubmit=${onSubmit}>
        <input ref=${input} type="password" aria-label="Key" placeholder="Your key" autocomplete="off" required />
        <button class="button ${offered ? "" : "primary"}">${offered ? "Use the key" : "Sign in"}</button>
      </form>
      <p class="bad" role="alert">${problem}</p>
    <//>
  `;
}

function problemOf(me) {
  if (!me) return key.value?.startsWith("sls_") ? "Your session has ended." : "Your key is no longer accepted.";
  return me.user ? `${me.user} has no role that may read lineage.` : me.key_name && BLIND;
}
