import { session, signIn } from "../api.js";
import { Form, html, useTitle } from "../parts.js";

export function SignIn() {
  useTitle("Sign in");
  const submit = (/** @type {FormData} */ fields) => signIn(String(fields.get("token")).trim(), fields.has("remember"));
  return html`<main class="sign-in card">
    <h1 class="brand"><img src="assets/src/icon.svg" alt="" /> Porpoise</h1>
    ${session.expired &&
    html`<p class="notice waiting" role="alert">Your token is no longer accepted. Sign in again to go on from where you were.</p>`}
    <${Form} submit=${submit}>
      <label>Token <input name="token" type="password" autocomplete="current-password" required autofocus /></label>
      <p class="dim">
        A new server keeps its first in <code>admin-token</code> in its data folder. <code>porpoise token create</code> makes others.
      </p>
      <label class="check"><input name="remember" type="checkbox" defaultChecked /> Stay signed in on this browser</label>
      <button class="primary">Sign in</button>
    <//>
  </main>`;
}
