// A proxy on loopback that adds the prefix /tools.

import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { createServer as createSecureServer } from "node:https";

/** A new one for 127.0.0.1. */
export function certificate(folder) {
  const [key, cert] = [`${folder}/key.pem`, `${folder}/cert.pem`];
  execFileSync("openssl", [..."req -x509 -newkey rsa:2048 -nodes -subj /CN=127.0.0.1 -keyout".split(" "), key, "-out", cert], { stdio: "ignore" });
  return { key: readFileSync(key), cert: readFileSync(cert) };
}

/** `siteOf` gives the site for a path. While `stalls` fits a path, only the first bytes of its answers are passed on. */
export async function startProxy(t, siteOf, tls) {
  const proxy = { stalls: null };
  const forward = (from, to) => {
    if (!from.url.startsWith("/tools/")) return to.writeHead(404).end();
    const path = from.url.slice("/tools".length);
    const pass = (answer) => {
      to.writeHead(answer.statusCode, answer.headers);
      if (proxy.stalls?.test(path)) answer.once("data", (piece) => to.write(piece.subarray(0, 5)));
      else answer.pipe(to);
    };
    from.pipe(request(siteOf(path).url + path, { method: from.method, headers: from.headers })).on("response", pass).on("error", () => to.destroy());
  };
  const server = tls ? createSecureServer(tls, forward) : createServer(forward);
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());
  return Object.assign(proxy, { url: `${tls ? "https" : "http"}://127.0.0.1:${server.address().port}/tools` });
}
