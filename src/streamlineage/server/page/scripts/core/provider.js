// Signs in with the server's OpenID Connect provider, which sends the person back to this page with a code.
import { API, get, key } from "./api.js";

const ITEM = `streamlineage.sign-in ${API.pathname}`;

export async function goToProvider() {
  const { url, ...attempt } = await get("sign-in", { redirect_uri: location.origin + location.pathname });
  sessionStorage.setItem(ITEM, JSON.stringify({ ...attempt, view: location.hash }));
  location.assign(url);
}

/** Why the sign-in that led to this page failed, until there is a key. */
export let signInProblem = await returnFromProvider();
key.listen(() => (signInProblem = null));

/** Finishes a sign-in, if the address is a provider's answer. Gives what went wrong, if anything did. */
async function returnFromProvider() {
  const answer = new URLSearchParams(location.search);
  if (!answer.has("state")) return null;
  const { view = "", state, ...attempt } = JSON.parse(sessionStorage.getItem(ITEM)) ?? {};
  sessionStorage.removeItem(ITEM);
  history.replaceState(null, "", location.pathname + view);
  dispatchEvent(new HashChangeEvent("hashchange"));
  // A link with somebody else's code would otherwise sign this tab in as them.
  if (answer.get("state") !== state) return "that sign-in was not begun in this tab";
  key.set(null);
  if (!answer.has("code")) return `the provider refused: ${answer.get("error_description") ?? answer.get("error")}`;
  try {
    key.set((await get("sign-in", {}, { body: { ...attempt, code: answer.get("code") } })).session);
    return null;
  } catch (error) {
    return error.message;
  }
}
