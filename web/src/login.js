// Signing in with the gateway's provider, and signing out.
//
// The tab that begins a sign-in keeps its verifier, and the gateway takes the provider's answer only with that. No cookie is used.

import { ANY_PROJECT, Refusal, ask, forget, send, session, signIn } from "./api.js";
import { go } from "./place.js";

const KEY = "porpoise-login";
const OF_A_PERSON = "porpoise_person_";
/** Asks the sign-in page to begin at once. It says whether to stay signed in. */
const BEGIN = { "#sign-in": false, "#stay-signed-in": true };

/** @param {string[]} path @param {object} body */
function post(path, body) {
  return ask(path, { body, token: null, query: ANY_PROJECT });
}

/** Leaves for the provider. @param {Provider} provider @param {boolean} remember */
export async function begin(provider, remember) {
  const place = `./${location.pathname.slice(new URL(document.baseURI).pathname.length)}${location.search}`;
  const home = new URL("../", provider.redirect_uri);
  // The answer comes back to the public URL, which cannot read what a tab has kept under another of the gateway's names.
  if (home.origin !== location.origin) return location.assign(new URL(place + Object.keys(BEGIN)[Number(remember)], home));
  const { url, verifier } = await post(["login"], {});
  sessionStorage.setItem(KEY, JSON.stringify({ verifier, remember, place }));
  location.assign(url);
}

/** Goes on with a sign-in that `begin` has moved here. @param {Provider} provider */
export async function resume(provider) {
  const asked = Object.entries(BEGIN).find(([hash]) => hash === location.hash);
  if (!asked) return;
  history.replaceState(null, "", location.pathname + location.search);
  await begin(provider, asked[1]);
}

/** Takes the provider's answer, and goes back to where the sign-in began. @param {string} answer */
export async function finish(answer) {
  const begun = sessionStorage.getItem(KEY);
  if (!begun) throw new Error("the sign-in is refused: it was not begun in this tab, or it is already over");
  sessionStorage.removeItem(KEY);
  const { verifier, remember, place } = JSON.parse(begun);
  await signIn((await post(["login", "finish"], { verifier, answer })).token, remember);
  go(place, true);
}

/** Revokes a person's sign-in. A token stays valid. */
async function end() {
  // The editor's drafts are there too.
  sessionStorage.clear();
  try {
    if (session.token?.startsWith(OF_A_PERSON)) await send(["logout"], { body: {}, query: ANY_PROJECT });
    forget();
  } catch (error) {
    const isOver = error instanceof Refusal && [400, 401].includes(error.status);
    forget(isOver ? "" : "This browser has forgotten your sign-in, but the gateway could not revoke it. It lasts until it expires.");
  }
}

const otherTabs = Object.assign(new BroadcastChannel(`porpoise-sign-out ${document.baseURI}`), { onmessage: end });

/** In every tab. */
export function signOut() {
  otherTabs.postMessage(null);
  return end();
}
