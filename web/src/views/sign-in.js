// The pages of someone who is not signed in.

import { useEffect, useState } from "preact/hooks";

import { ANY_PROJECT, get, session, signIn } from "../api.js";
import { text } from "../format.js";
import { useOnce } from "../live.js";
import { begin, finish, resume } from "../login.js";
import { html, trouble, useTitle } from "../parts/basics.js";
import { Form } from "../parts/form.js";

/** @param {View[]} content */
function card(...content) {
  return html`<main class="sign-in card">
    <h1 class="brand"><img src="static/icon.svg" alt="" /> Porpoise</h1>
    ${content}
  </main>`;
}

export function SignIn() {
  useTitle("Sign in");
  /** @type {{data?: {provider: Provider | null}}} */
  const options = useOnce((signal) => get(["login"], ANY_PROJECT, signal), []);
  const provider = options.data?.provider;
  const [remember, setRemember] = useState(true);
  const [error, setError] = useState(/** @type {Error | undefined} */ (undefined));
  useEffect(() => void (provider && resume(provider).catch(setError)), [provider]);
  return card(
    session.notice && html`<p class="notice waiting" role="alert">${text(session.notice)}</p>`,
    trouble(error),
    provider &&
      html`<${Form} submit=${() => begin(provider, remember)}>
          <button class="primary">Sign in with ${new URL(provider.issuer).hostname}</button>
        <//>
        <p class="dim">or</p>`,
    html`<${Form} submit=${(/** @type {FormData} */ fields) => signIn(String(fields.get("token")).trim(), remember)}>
      <label>Token <input name="token" type="password" autocomplete="current-password" required autofocus /></label>
      <p class="dim">
        A new server keeps its first in <code>admin-token</code> in its data folder. <code>porpoise token create</code> makes others.
      </p>
      <label class="check">
        <input type="checkbox" checked=${remember} onChange=${() => setRemember(!remember)} /> Stay signed in on this browser
      </label>
      <button class=${!provider && "primary"}>Sign in</button>
    <//>`,
  );
}

/** Where the provider sends the browser back to. */
export function Callback() {
  useTitle("Sign in");
  const [answer] = useState(location.search.slice(1));
  const [error, setError] = useState(/** @type {Error | undefined} */ (undefined));
  const isForCommand = new URLSearchParams(answer).get("state")?.startsWith("paste.");
  useEffect(() => {
    // The code stays out of the browser's history.
    history.replaceState(null, "", location.pathname);
    if (!isForCommand) finish(answer).catch(setError);
  }, []);
  if (isForCommand) {
    return card(
      html`<p>Paste this into the <code>porpoise login</code> that you started:</p>
        <p class="card code">${answer}</p>
        <p class="notice waiting">Whoever sent you here can act as you if you give them this. If you ran no such command, close this tab.</p>`,
    );
  }
  return card(error ? [trouble(error), html`<a class="button" href="./">Start again</a>`] : html`<p class="dim">Signing in…</p>`);
}
