import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { test } from "node:test";
import { promisify } from "node:util";

import { connect } from "charmline";

import { inProject, startServer, temporaryFolder } from "./support.js";

const run = promisify(execFile);
const inPackage = (path) => inProject(`clients/typescript/${path}`);

// `tasks test` leaves the tarball and the README's example in build/.
test("the README's example runs from an installed tarball", async (t) => {
  const cwd = temporaryFolder();
  const { version } = JSON.parse(readFileSync(inPackage("package.json")));
  const tarball = inPackage(`build/charmline-${version}.tgz`);
  writeFileSync(join(cwd, "package.json"), "{}");
  copyFileSync(inPackage("build/example.mjs"), join(cwd, "shop.mjs"));
  await run("npm", ["install", "--prefer-offline", "--no-audit", "--no-fund", tarball], { cwd });

  const server = await startServer();
  t.after(server.stop);
  const env = { ...process.env, CHARMLINE_SERVER: server.address };
  const { stdout } = await run(process.execPath, ["shop.mjs", inProject("examples/shop")], {
    cwd,
    env,
  });
  assert.match(stdout, /^compressed \d+ orders.*^orders: 60000$/ms);
  assert.deepEqual((await connect(server.address).connector.listInstances({})).instances, []);
});
