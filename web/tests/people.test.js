import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, statSync } from "node:fs";
import { createInterface } from "node:readline";
import { test } from "node:test";

import { open } from "./open.js";
import { Provider, logIn, newKey } from "./provider.js";
import { startProxy } from "./proxy.js";
import { BINARY, Site } from "./site.js";

const SECRET = "the client's secret";

/** As `open`, with a provider that knows the gateway. */
async function openWithProvider(t, env = {}, settings, client) {
  const provider = await new Provider().start();
  t.after(() => provider.stop());
  const oidc = { PORPOISE_OIDC_ISSUER: provider.issuer, PORPOISE_OIDC_CLIENT_ID: "porpoise", PORPOISE_OIDC_CLIENT_SECRET: SECRET };
  const opened = await open(t, {}, { ...oidc, ...env });
  const { site, page } = opened;
  provider.register(env.PORPOISE_PUBLIC_URL ?? site.url, settings, client);
  /** Without a login, the provider still knows who it is. */
  const enter = async (login, url = "/") => {
    await page.goto(new URL(url, site.url).href);
    await page.getByRole("button", { name: "Sign in with" }).click();
    if (login) await logIn(page, login);
  };
  const leave = async () => {
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByLabel("Token").waitFor();
    await page.context().clearCookies();
  };
  const signIns = async () => (await site.call("GET", "sign-ins")).items;
  return { ...opened, provider, enter, leave, signIns };
}

async function refusals(site) {
  return (await site.call("GET", "audit")).items.filter(({ action, outcome }) => outcome === "refused" && action === "person.sign_in");
}

/** Runs the binary with a home of its own. `link` is the first address that it prints. */
function command(site, args, env = {}) {
  const own = { LD_LIBRARY_PATH: process.env.LD_LIBRARY_PATH, HOME: `${site.folder}/home`, BROWSER: "true", PORPOISE_URL: site.url };
  const child = spawn(BINARY, args, { env: { PATH: process.env.PATH, ...own, ...env }, timeout: 60_000 });
  const said = { out: "", err: "" };
  child.stdout.on("data", (piece) => (said.out += piece));
  const lines = createInterface(child.stderr).on("line", (line) => (said.err += `${line}\n`));
  const done = once(child, "close").then(([code]) => ({ code, ...said }));
  const link = new Promise((found) => lines.on("line", (line) => line.trim().startsWith("http") && found(line.trim())));
  return { done, link: Promise.race([link, done.then(() => said.err)]), type: (line) => child.stdin.write(`${line}\n`) };
}

test("a person signs in, is told what to ask for, works in the projects that they are granted, and signs out", async (t) => {
  const { site, page, see, confirm, enter, leave, signIns } = await openWithProvider(t);
  for (const name of ["finance", "analytics", "legal"]) await site.call("PUT", `projects/${name}`, {});
  const waiting = await site.submit({ name: "month end", tasks: { close: { approval: {} } } }, "0s", "finance");
  const shown = await site.submit({ name: "report", tasks: { a: { shell: "env" } } }, "30s", "analytics");

  await enter("clerk", "/runs?state=running");
  await see("main", /no role yet.*porpoise grant viewer --user clerk.*Your groups: ops/s);
  await site.call("PUT", "grants?project=analytics", { role: "viewer", group: "ops" });
  await site.call("PUT", "grants?project=finance", { role: "runner", user: "clerk" });
  await page.reload();
  await see("header", "clerk (viewer)");
  assert.equal(page.url(), `${site.url}/runs?project=analytics&state=running`);
  await page.getByRole("option", { name: "finance" }).waitFor({ state: "attached" });
  assert.deepEqual(await page.getByLabel("Project").locator("option").allTextContents(), ["analytics", "finance"]);
  await page.getByLabel("Project").selectOption("finance");
  await see("td", "month end");
  await page.getByRole("link", { name: "workflows" }).click();
  await see("tbody tr:only-child", "month end");

  await page.goto(`${site.url}/runs/${shown.id}`);
  await see(".log", "PORPOISE_RUN_ID");
  assert.ok(!(await page.locator(".log").textContent()).includes(SECRET));
  assert.deepEqual(await page.getByRole("button", { name: /Retry|Run again/ }).count(), 0);
  await page.goto(`${site.url}/runs/${waiting.id}`);
  await see("header", "clerk (runner)");
  await confirm("Approve");
  await see("main", "clerk: approve close");
  await page.goto(`${site.url}/workflows?project=legal`);
  await see("main", "no role in legal");

  assert.ok((await page.context().cookies()).every(({ name }) => name.startsWith("_")), "only the provider sets cookies");
  assert.deepEqual((await signIns()).map(({ user, command }) => [user, command]), [["clerk", false]]);
  await leave();
  assert.deepEqual(await signIns(), []);
  const log = (await site.call("GET", "audit")).items.filter(({ action }) => action.startsWith("person."));
  assert.deepEqual(log.map(({ by, action }) => `${by} ${action}`), ["clerk person.sign_out", "clerk person.sign_in"]);
});

test("a token that is wrong in any way is refused with the reason, and a rotated key works", async (t) => {
  const { site, see, provider, enter, leave, signIns } = await openWithProvider(t);
  const [old, stranger] = [provider.key, newKey()];
  let login = "clerk";
  for (const [forgery, reason] of [
    [{ claims: { iss: "http://127.0.0.1:1" } }, /Invalid issuer.*127.0.0.1:1/],
    [{ claims: { aud: "another" } }, /Invalid audiences.*another/],
    [{ claims: { azp: "another" } }, /issued to the client "another"/],
    [{ claims: { nonce: "another" } }, /Invalid nonce/],
    [{ claims: { exp: 1_000_000_000 } }, /expired at 2001/],
    [{ key: stranger.key }, /Signature verification failed/],
    [stranger, /No matching key/],
    [{ alg: "none" }, /No signature/],
  ]) {
    provider.forgery = forgery;
    await enter(login);
    await see("[role=alert]", reason);
    login = null;
  }
  provider.key = stranger;
  provider.register(site.url);
  provider.forgery = old;
  await enter("clerk");
  await see("[role=alert]", /No matching key/);
  assert.deepEqual([await signIns(), (await refusals(site)).length], [[], 9]);

  provider.forgery = null;
  await enter();
  await see("header", "clerk");
  await leave();
});

test("an answer is good only once, and only where its sign-in began", async (t) => {
  const { site, page, see, enter, signIns } = await openWithProvider(t);
  const post = async (path, body) => {
    const response = await fetch(`${site.url}/v1/${path}`, { method: "POST", body: JSON.stringify(body) });
    return { ...(await response.json()), status: response.status };
  };
  const answered = () => page.waitForRequest(/auth\/callback/).then((sent) => new URL(sent.url()).search.slice(1));

  const forwarded = await post("login", {});
  const [answer] = await Promise.all([answered(), page.goto(forwarded.url).then(() => logIn(page, "clerk"))]);
  await see("[role=alert]", "not begun in this tab");

  // A thief has the code, and a sign-in of their own to put it in.
  const own = await post("login", {});
  assert.match((await post("login/finish", { verifier: own.verifier, answer })).detail, /state is not that/);
  const [stolen] = await Promise.all([answered(), page.goto((await post("login", {})).url)]);
  const planted = new URLSearchParams({ code: new URLSearchParams(stolen).get("code"), state: new URL(own.url).searchParams.get("state") });
  assert.match((await post("login/finish", { verifier: own.verifier, answer: String(planted) })).detail, /invalid_grant/);

  await page.context().clearCookies();
  await enter();
  await page.locator("[name=login]").waitFor();
  await page.goto(`${site.url}/auth/callback?${answer}`);
  await see("[role=alert]", "state is not that");
  await enter();
  await page.getByRole("link", { name: "Cancel" }).click();
  await see("[role=alert]", "access_denied");
  assert.deepEqual(await signIns(), []);

  assert.equal((await post("login/finish", { verifier: forwarded.verifier, answer })).status, 201);
  const again = await post("login/finish", { verifier: forwarded.verifier, answer });
  assert.deepEqual([again.status, /invalid_grant/.test(again.detail), (await signIns()).length], [401, true, 1]);
  assert.deepEqual(await refusals(site), [], "anyone can cause these, so they are not recorded");
});

test("a provider that is down or misnamed stops only new sign-ins", async (t) => {
  const { site, page, see, provider, enter, leave } = await openWithProvider(t);
  await enter("clerk");
  await see("header", "clerk");
  await provider.stop();
  await site.kill();
  await site.start();
  await page.reload();
  await see("header", "clerk");
  await leave();
  await enter();
  await see("[role=alert]", /provider cannot be used.*refused/);
  const refused = await command(site, ["login"]).done;
  assert.deepEqual([refused.code, /provider cannot be used/.test(refused.err)], [1, true]);

  await provider.start();
  await enter("clerk");
  await see("header", "clerk");
  const misnamed = await new Site({ ...site.env, PORPOISE_OIDC_ISSUER: `${provider.issuer}/` }).start();
  t.after(() => misnamed.remove());
  assert.match((await command(misnamed, ["login"]).done).err, /unexpected issuer/);
});

test("no one takes another's name by editing a profile, with a public client and claims that only UserInfo has", async (t) => {
  const claims = { openid: ["sub"], email: ["email", "email_verified"], groups: ["groups"] };
  const [env, client] = [{ PORPOISE_OIDC_CLIENT_SECRET: "" }, { token_endpoint_auth_method: "none" }];
  const { site, see, provider, enter, leave } = await openWithProvider(t, env, { claims, conformIdTokenClaims: true }, client);
  const as = async (login, email, email_verified, selector, text) => {
    provider.accounts[login] = { email, email_verified };
    await enter(login);
    await see(selector, text);
  };
  await site.call("PUT", "grants", { role: "admin", user: "CFO@example.com" });
  await as("1", "cfo@example.com", false, "main", /--user 1 .*Your groups: ops/s);
  await leave();
  await as("2", "Cfo@Example.com", true, "header", "cfo@example.com (admin)");
  await leave();
  await as("2", "second@example.com", true, "header", "cfo@example.com (admin)");
  await leave();
  await as("3", "cfo@example.com", true, "[role=alert]", "belongs to another account");
  await site.call("DELETE", "people/cfo@example.com");
  await enter();
  await see("header", "cfo@example.com (admin)");
  await leave();
  await as("admin", "admin@example.com", false, "[role=alert]", "is a token's");
  assert.deepEqual((await refusals(site)).map(({ target }) => target), ["admin", "3"]);
});

test("a sign-in begins on one gateway and ends on another, behind a proxy that adds a prefix", async (t) => {
  const onward = {};
  const home = (await startProxy(t, (path) => (path === "/v1/login" ? onward.first : onward.second))).url;
  const { site, page, see, enter, signIns } = await openWithProvider(t, { PORPOISE_PUBLIC_URL: home });
  Object.assign(onward, { first: await new Site(site.env).start(), second: site });
  t.after(() => onward.first.remove());
  await site.call("PUT", "grants", { role: "viewer", group: "ops" });

  await enter("clerk", "/workers");
  await see("td", "worker-1");
  assert.equal(page.url(), `${home}/workers`);
  assert.equal(await page.getByLabel("Project").count(), 0);
  await site.call("DELETE", `sign-ins/${(await signIns())[0].id}`);
  await see("[role=alert]", "no longer accepted");
});

test("porpoise login works with a browser here or elsewhere, and logout revokes", async (t) => {
  const { site, page, see, signIns } = await openWithProvider(t);
  const run = (args, env) => command(site, args, env).done;
  const who = async (env) => JSON.parse((await run(["whoami", "--json"], env)).out).name;
  const admin = { PORPOISE_TOKEN: site.token };

  const here = command(site, ["login"]);
  await page.goto(await here.link);
  await logIn(page, "clerk");
  await see("body", "signed in as clerk");
  const done = await here.done;
  assert.deepEqual([done.code, /porpoise grant viewer --user clerk/.test(done.out + done.err)], [0, true]);
  const folder = `${site.folder}/home/.local/state/porpoise/sign-ins`;
  assert.deepEqual([folder, `${folder}/${readdirSync(folder)}`].map((path) => statSync(path).mode & 0o777), [0o700, 0o600]);
  assert.deepEqual([await who(), await who(admin)], ["clerk", "admin"]);
  assert.match((await run(["whoami", "--url", `${site.url}/other`])).err, /no token for/);
  assert.equal((await run(["workflows"])).code, 1);
  assert.equal((await run(["grant", "viewer", "--user", "clerk"], admin)).code, 0);
  assert.equal((await run(["workflows"])).code, 0);

  const [elsewhere, other] = [command(site, ["login", "--no-browser"]), command(site, ["login", "--no-browser"])];
  await page.goto(await elsewhere.link);
  const answer = await page.locator("p.code").textContent();
  other.type(answer);
  assert.match((await other.done).err, /state is not that/);
  elsewhere.type(` ${answer}\r`);
  assert.equal((await elsewhere.done).code, 0);
  assert.deepEqual((await signIns()).map(({ user, command }) => [user, command]), [["clerk", true]]);

  assert.equal((await run(["logout"])).code, 0);
  assert.deepEqual([await signIns(), readdirSync(folder)], [[], []]);
});

test("a sign-in to one's own gateway goes to no other, and logout deletes it with the gateway down", async (t) => {
  const { site, page, see } = await openWithProvider(t);
  const [own, folder] = [{ PORPOISE_DATA: site.folder }, `${site.folder}/home/.local/state/porpoise/sign-ins`];
  const login = command(site, ["login"], own);
  await page.goto(await login.link);
  await logIn(page, "clerk");
  await see("body", "signed in as clerk");
  assert.equal((await login.done).code, 0);
  assert.match((await command(site, ["whoami"], own).done).out, /clerk/);

  await site.kill();
  const other = await Object.assign(new Site(), { url: site.url }).start();
  try {
    assert.match((await command(site, ["whoami"]).done).err, /no token for/);
    assert.match((await command(site, ["whoami", "--data", other.folder]).done).err, /was given its token/);
  } finally {
    await other.remove();
  }
  const { code, out, err } = await command(site, ["logout", "--json"], own).done;
  await site.start();
  assert.deepEqual([code, JSON.parse(out).revoked, /not revoked/.test(err), readdirSync(folder)], [0, false, true, []]);
});

test("claims in the forms that some providers give are read, and a wrong client secret is named", async (t) => {
  const { site, see, provider, enter, leave } = await openWithProvider(t);
  provider.forgery = { claims: { email: "clerk@example.com", email_verified: "true", updated_at: "2024-01-01T00:00:00.000Z" } };
  await enter("7");
  await see("header", "clerk@example.com");
  await leave();
  provider.register(site.url, {}, { client_secret: "another" });
  await enter("7");
  await see("[role=alert]", /cannot be used.*PORPOISE_OIDC_CLIENT_SECRET.*invalid_client/);
});

test("an admin lists and revokes grants, sign-ins and names with the commands", async (t) => {
  const { site, page, see, enter } = await openWithProvider(t);
  const run = async (line) => {
    const { code, out, err } = await command(site, [...line.split(" "), "--json"], { PORPOISE_TOKEN: site.token }).done;
    assert.equal(code, 0, err);
    return JSON.parse(out);
  };
  await run("project set finance");
  await run("grant viewer --group /staff/ops --project finance");
  await run("grant admin --user clerk --all-projects");
  await run("grant revoke --group /staff/ops --project finance");
  assert.deepEqual((await run("grant list --all-projects")).map(({ project, user }) => [project, user]), [["*", "clerk"]]);

  await enter("clerk");
  await see("header", "clerk (admin)");
  const [{ id, address }] = await run("sign-in list --user clerk");
  assert.equal(address, "127.0.0.1");
  await run(`sign-in revoke ${id}`);
  await page.reload();
  await see("[role=alert]", "no longer accepted");
  await enter();
  await see("header", "clerk (admin)");
  await run("sign-in revoke --user clerk");
  assert.deepEqual([await run("sign-in list"), (await run("person list")).map(({ name }) => name)], [[], ["clerk"]]);
  await run("person forget clerk");
  assert.deepEqual(await run("person list"), []);
});
