import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import http2 from "node:http2";
import { join } from "node:path";
import process from "node:process";
import { after, before, describe, it } from "node:test";
import tls from "node:tls";

import { Code, connect } from "charmline";

import { inProject, startProxy, startServer, temporaryFolder } from "./support.js";

describe("connect", () => {
  const folder = temporaryFolder();
  let server, proxyIdentity, callerIdentity;

  function selfSigned(name) {
    const [certificate, key] = [join(folder, `${name}.pem`), join(folder, `${name}.key`)];
    const request = `req -x509 -newkey ed25519 -nodes -subj /CN=${name} -addext subjectAltName=DNS:${name}`;
    execFileSync("openssl", [...request.split(" "), "-out", certificate, "-keyout", key], {
      stdio: "pipe",
    });
    return { certificate, key };
  }

  function startTlsProxy(t, options) {
    const [cert, key] = [proxyIdentity.certificate, proxyIdentity.key].map((path) =>
      readFileSync(path),
    );
    const listen = (relay) =>
      tls.createServer({ cert, key, ALPNProtocols: ["h2"], ...options }, relay);
    return startProxy(t, server.address, { listen });
  }

  function setEnvironment(t, variables) {
    Object.assign(process.env, variables);
    t.after(() => Object.keys(variables).forEach((name) => delete process.env[name]));
  }

  const list = async (client) => (await client.connector.listInstances({})).instances;

  before(async () => {
    server = await startServer();
    proxyIdentity = selfSigned("proxy.test");
    callerIdentity = selfSigned("caller.test");
  });
  after(() => server.stop());

  it("uses a Unix socket", async (t) => {
    const proxy = await startProxy(t, server.address, { path: join(folder, "socket") });
    assert.deepEqual(await list(connect(proxy.address)), []);
  });

  it("checks the server's certificate and name", async (t) => {
    const { address } = await startTlsProxy(t);
    const [caCertificate, serverName] = [readFileSync(proxyIdentity.certificate), "proxy.test"];
    assert.deepEqual(await list(connect(address, { caCertificate, serverName })), []);
    await assert.rejects(list(connect(address, { tls: true })), /self.signed/);
    await assert.rejects(list(connect(address, { caCertificate })), /does not match/);
  });

  it("uses mutual TLS, by the environment", async (t) => {
    const ca = readFileSync(callerIdentity.certificate);
    const { address } = await startTlsProxy(t, { requestCert: true, ca });
    const options = { serverName: "proxy.test" };
    setEnvironment(t, {
      CHARMLINE_SERVER: address,
      CHARMLINE_CA_CERTIFICATE: proxyIdentity.certificate,
    });
    await assert.rejects(list(connect(undefined, options)), { name: "CharmlineError" });
    setEnvironment(t, {
      CHARMLINE_CERTIFICATE: callerIdentity.certificate,
      CHARMLINE_KEY: callerIdentity.key,
    });
    assert.deepEqual(await list(connect(undefined, options)), []);
  });

  it("sends the token with unary and streaming calls", async (t) => {
    const seen = [];
    const gateway = http2.createServer().on("stream", (stream, headers) => {
      seen.push(headers.authorization);
      const refusal = { "content-type": "application/grpc", "grpc-status": Code.Unauthenticated };
      stream.resume().respond(refusal, { endStream: true });
    });
    await once(gateway.listen(0, "127.0.0.1"), "listening");
    setEnvironment(t, { CHARMLINE_TOKEN: "inherited" });
    const address = `127.0.0.1:${gateway.address().port}`;
    const clients = [connect(address), connect(address, { token: "given" })];
    t.after(() => [gateway, ...clients].forEach((each) => each.close()));

    await assert.rejects(list(clients[0]), { code: Code.Unauthenticated });
    await assert.rejects(clients[1].uninstall("shop"), { code: Code.Unauthenticated });
    assert.deepEqual(seen, ["Bearer inherited", "Bearer given"]);

    const file = join(folder, "token");
    writeFileSync(file, "first\n");
    setEnvironment(t, { CHARMLINE_TOKEN: "", CHARMLINE_TOKEN_FILE: file });
    clients.push(connect(address));
    await assert.rejects(list(clients[2]), { code: Code.Unauthenticated });
    writeFileSync(file, "\ufeffsecond\r\n");
    await assert.rejects(list(clients[2]), { code: Code.Unauthenticated });
    assert.deepEqual(seen.slice(2), ["Bearer first", "Bearer second"]);
  });

  it("refuses what an old server would ignore", async (t) => {
    const old = http2.createServer().on("stream", (stream) => {
      const refusal = { "content-type": "application/grpc", "grpc-status": Code.Unimplemented };
      stream.resume().respond(refusal, { endStream: true });
    });
    await once(old.listen(0, "127.0.0.1"), "listening");
    const client = connect(`127.0.0.1:${old.address().port}`);
    t.after(() => [old, client].forEach((each) => each.close()));
    await assert.rejects(client.listOperations({ kind: "Install" }), { reason: "SERVER_TOO_OLD" });
    await assert.rejects(
      client.rollback("shop", { wait: { failOn: [1] } }),
      /WaitOptions\.fail_on/,
    );
  });

  it("gives up on a server that never answers a request", async () => {
    await assert.rejects(connect(`unix:${folder}/absent`).uninstall("shop"), {
      code: Code.Unavailable,
      message: /lost the server .*ENOENT.*see whether it started/,
    });
  });

  it("refuses bad settings", () => {
    for (const address of ["localhost", "http://localhost:1", "localhost:70000", "unix:"]) {
      assert.throws(() => connect(address), /write HOST:PORT or unix:PATH/);
    }
    assert.throws(() => connect(server.address, { key: callerIdentity.key }), /both/);
    assert.throws(() => connect(server.address, { token: "a\n" }), /line breaks/);
    const key = readFileSync(callerIdentity.key, "utf8");
    assert.throws(() => connect(server.address, { key }), /Buffer\.from/);
  });

  it("has a stub for every service", () => {
    const protos = inProject("proto/charmline/v1");
    const stubs = Object.values(connect(server.address));
    const firstMethods = readdirSync(protos).flatMap((name) =>
      [...readFileSync(join(protos, name), "utf8").matchAll(/^service .*?^ +rpc (\w)(\w+)/gms)].map(
        ([, initial, rest]) => initial.toLowerCase() + rest,
      ),
    );
    assert.ok(firstMethods.length > 0);
    assert.deepEqual(
      firstMethods.filter((method) => !stubs.some((stub) => method in stub)),
      [],
    );
  });
});
