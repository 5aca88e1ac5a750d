// npm's `oidc-provider` on loopback. A test can stop it, give it a new key, or have its ID tokens changed on their way out.

import { generateKeyPairSync, sign } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";

import OidcProvider from "oidc-provider";

export function newKey() {
  return { kid: crypto.randomUUID(), key: generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey };
}

const FIRST_KEY = newKey();

/** The same claims with some changed, and signed again. */
function forge(token, { claims, kid, key, alg = "RS256" }) {
  const part = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");
  const signed = `${part({ alg, kid })}.${part({ ...JSON.parse(Buffer.from(token.split(".")[1], "base64url")), ...claims })}`;
  return `${signed}.${alg === "none" ? "" : sign("sha256", Buffer.from(signed), key).toString("base64url")}`;
}

export class Provider {
  key = FIRST_KEY;
  /** By login, the claims besides `sub`. Others are in the group `ops`. */
  accounts = {};
  /** What to change in each ID token: `claims`, or the `kid`, `key` or `alg` that it is signed with. */
  forgery = null;
  issuer = "http://127.0.0.1:0";

  /** On the port that it had before, if it has run before. */
  async start() {
    this.server = createServer((request, response) => this.handle(request, response));
    await once(this.server.listen(Number(new URL(this.issuer).port), "127.0.0.1"), "listening");
    this.issuer = `http://127.0.0.1:${this.server.address().port}`;
    return this;
  }

  async stop() {
    const closed = new Promise((done) => this.server.close(done));
    this.server.closeAllConnections();
    await closed;
  }

  /** Makes a client of the gateway at `url`. */
  register(url, settings = {}, client = { client_secret: "the client's secret" }) {
    const provider = new OidcProvider(this.issuer, {
      clients: [{ client_id: "porpoise", redirect_uris: [`${url}/auth/callback`], ...client }],
      jwks: { keys: [{ ...this.key.key.export({ format: "jwk" }), kid: this.key.kid }] },
      pkce: { required: () => true },
      claims: { openid: ["sub"], groups: ["groups"] },
      conformIdTokenClaims: false,
      findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, groups: ["ops"], ...this.accounts[sub] }) }),
      ttl: { AccessToken: 600, Grant: 600, IdToken: 600, Interaction: 600, Session: 600 },
      ...settings,
    });
    provider.use(async (context, next) => {
      await next();
      // Its own pages load a font from elsewhere.
      if (typeof context.body === "string") context.body = context.body.replace(/@import url\(.*?\);/g, "");
      if (this.forgery && context.body?.id_token) context.body.id_token = forge(context.body.id_token, { ...this.key, ...this.forgery });
    });
    this.handle = provider.callback();
  }

  handle(_, response) {
    response.writeHead(503).end();
  }
}

/** Fills in the provider's own two forms. */
export async function logIn(page, login) {
  await page.locator("[name=login]").fill(login);
  await page.locator("[name=password]").fill("any");
  await page.getByRole("button", { name: "Sign-in" }).click();
  await page.getByRole("button", { name: "Continue" }).click();
}
