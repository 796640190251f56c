import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import net from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import process from "node:process";
import { createInterface } from "node:readline";
import { fileURLToPath, URL } from "node:url";

// The developer's own server and credentials must not reach the tests.
for (const name of ["SERVER", "TOKEN", "TOKEN_FILE", "CA_CERTIFICATE", "CERTIFICATE", "KEY"]) {
  delete process.env[`CHARMLINE_${name}`];
}

export const inProject = (path) => fileURLToPath(new URL(`../../../${path}`, import.meta.url));

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "charmline-"));
  process.once("exit", () => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export async function startServer() {
  const flags = ["--sandbox", "--listen", "127.0.0.1:0", "--heartbeat-interval", "100ms"];
  const child = spawn(process.env.CHARMLINE_BIN, ["serve", ...flags], {
    stdio: ["ignore", "pipe", "ignore"],
  });
  process.once("exit", () => child.kill());
  const exited = once(child, "exit");
  for await (const line of createInterface(child.stdout)) {
    const stop = () => child.kill() && exited;
    return { address: line.split(" ").at(-1), stop };
  }
  throw new Error("the server ended before it listened");
}

/** Relays a listener's connections to the server. `filter` may shorten a reply, which cuts it. */
export async function startProxy(t, upstream, options = {}) {
  const { listen = net.createServer, path, filter = (reply) => reply } = options;
  const [host, port] = upstream.split(":");
  const callers = new Set();
  const proxy = { connections: 0, bytesSent: 0 };
  const listener = listen((caller) => {
    const server = net.connect(Number(port), host);
    proxy.connections += 1;
    callers.add(caller);
    caller.on("data", (data) => (proxy.bytesSent += data.length)).pipe(server);
    server.on("data", (reply) => {
      const passed = filter(reply);
      caller.write(passed);
      if (passed.length < reply.length) server.destroy();
    });
    server.on("error", () => {}).on("close", () => caller.end());
    caller.on("error", () => {});
    caller.on("close", () => {
      callers.delete(caller);
      server.destroy();
    });
  });
  await once(listener.listen(path ?? { host, port: 0 }), "listening");
  t.after(() => {
    listener.close();
    callers.forEach((caller) => caller.destroy());
  });
  return Object.assign(proxy, {
    address: path ? `unix:${path}` : `${host}:${listener.address().port}`,
    reset: () => callers.forEach((caller) => caller.resetAndDestroy()),
  });
}

export async function collect(operation) {
  const events = [];
  for await (const event of operation) events.push(event);
  return events;
}
