// `oidc-provider` on a loopback port, which it prints. The tests steer and watch it under /control.
// Its pages are its own, since the package's stock ones load a font from the internet.

import { generateKeyPairSync } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { json, text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import Provider from "oidc-provider";

const USUAL = { announcedLifetime: null, failure: null, isHolding: false, format: "opaque", refreshes: true };
const FORM = `<!doctype html><title>Consent</title><form method="post">
  <label>Account <input name="account"></label>
  <button name="answer" value="allow">Allow</button> <button name="answer" value="refuse">Refuse</button>
</form>`;

const server = createServer().listen(0, "127.0.0.1");
await once(server, "listening");
const url = `http://127.0.0.1:${server.address().port}`;
let settings = USUAL;
let requests = [];

const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
const provider = new Provider(url, {
  jwks: { keys: [key] },
  cookies: { keys: ["for tests"] },
  scopes: ["openid", "offline_access", "events"],
  pkce: { required: () => true },
  rotateRefreshToken: true,
  expiresWithSession: () => false,
  issueRefreshToken: (_, client, code) =>
    settings.refreshes && (code.scopes.has("offline_access") || Boolean(code.resource)),
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  renderError: (context, error) => {
    context.body = error;
  },
  features: {
    devInteractions: { enabled: false },
    clientCredentials: { enabled: true },
    registration: { enabled: true },
    revocation: { enabled: true },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo: (_, audience) => ({ audience, scope: "events", accessTokenFormat: settings.format }),
    },
  },
});

const findToken = async (token) =>
  (await provider.AccessToken.find(token)) ??
  (await provider.ClientCredentials.find(token)) ??
  (await provider.RefreshToken.find(token));

const controls = {
  reset() {
    [settings, requests] = [USUAL, []];
  },
  set(changes) {
    settings = { ...settings, ...changes };
  },
  requests: () => requests,
  client: (client) => provider.Client.adapter.upsert(client.client_id, client),
  async describe({ token }) {
    const found = await findToken(token);
    return found?.isValid ? { owner: found.accountId ?? found.clientId, audience: found.aud } : null;
  },
  forget: async ({ token }) => (await findToken(token))?.destroy(),
};

async function interact(context) {
  const { params } = await provider.interactionDetails(context.req, context.res);
  if (context.method === "GET") {
    context.body = FORM;
    return;
  }
  const form = new URLSearchParams(await text(context.req));
  let result = { error: "access_denied" };
  if (form.get("answer") === "allow") {
    const accountId = form.get("account");
    const grant = new provider.Grant({ accountId, clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    if (params.resource) grant.addResourceScope(params.resource, params.scope);
    result = { login: { accountId }, consent: { grantId: await grant.save() } };
  }
  context.status = 303;
  context.redirect(await provider.interactionResult(context.req, context.res, result));
}

async function watch(context, next) {
  const request = { path: context.path, hasBasicAuth: Boolean(context.get("authorization")) };
  requests.push(request);
  if (settings.failure) {
    [context.status, context.body] = settings.failure;
  } else {
    await next();
  }
  if (context.body?.expires_in) context.body.expires_in = settings.announcedLifetime ?? context.body.expires_in;
  Object.assign(request, { form: context.oidc?.body ?? {}, status: context.status, answer: context.body });
  while (settings.isHolding) await sleep(10);
}

provider.use(async (context, next) => {
  const [, first, name] = context.path.split("/");
  if (first === "control") context.body = { result: (await controls[name](await json(context.req))) ?? null };
  else if (first === "interaction") await interact(context);
  else if (first === "token" || first === "reg") await watch(context, next);
  else await next();
});

server.on("request", provider.callback());
console.log(`listening on ${url}`);
