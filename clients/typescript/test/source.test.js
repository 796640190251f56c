import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import fs from "node:fs";
import { dirname, join } from "node:path";
import { after, before, describe, it } from "node:test";

import { connect } from "charmline";

import { inProject, startProxy, startServer, temporaryFolder } from "./support.js";

describe("sources", () => {
  let server, client;

  function copyOfProbe() {
    const folder = temporaryFolder();
    fs.cpSync(inProject("tests/charms/probe"), folder, { recursive: true });
    return folder;
  }

  before(async () => {
    server = await startServer();
    client = connect(server.address);
  });
  after(() => server.stop());

  it("uploads in chunks, and only once", async (t) => {
    const proxy = await startProxy(t, server.address);
    const content = randomBytes(5 << 20);
    const file = join(temporaryFolder(), "large");
    fs.writeFileSync(file, content);
    const sha256 = await client.upload(content);
    assert.equal(
      (await client.artifacts.getArtifact({ sha256 })).artifact.size,
      BigInt(content.length),
    );
    assert.equal(await connect(proxy.address).upload(file), sha256);
    assert.ok(proxy.bytesSent < 4096);
  });

  it("packs equal folders alike", async () => {
    const [one, other] = [copyOfProbe(), copyOfProbe()];
    fs.utimesSync(join(other, "dispatch"), 1, 1);
    fs.mkdirSync(join(other, ".git"));
    fs.writeFileSync(join(other, ".git/HEAD"), "main");
    assert.equal(await client.upload(one), await client.upload(other));
  });

  it("follows a charm's .jujuignore, wherever the charm lies", async () => {
    const cases = JSON.parse(fs.readFileSync(inProject("tests/charms/jujuignore.json")));
    for (const prefix of ["", "build/charm"]) {
      const upload = (names, rules) => {
        const folder = temporaryFolder();
        for (const path of names.map((name) => join(folder, prefix, name))) {
          fs.mkdirSync(dirname(path), { recursive: true });
          fs.writeFileSync(path, "");
        }
        fs.writeFileSync(join(folder, prefix, ".jujuignore"), `\ufeff${rules.join("\r\n")}`);
        return client.upload(folder);
      };
      const clean = await upload(cases.kept, []);
      assert.equal(await upload([...cases.kept, ...cases.left_out], cases.rules), clean);
      assert.notEqual(await upload([...cases.kept, ...cases.left_out], []), clean);
      for (const pattern of cases.unreadable) {
        await assert.rejects(upload(cases.kept, ["", pattern]), /jujuignore, line 2/);
      }
    }
  });

  it("keeps links, executable bits and empty files", async () => {
    const charm = copyOfProbe();
    fs.symlinkSync("dispatch", join(charm, "link"));
    fs.writeFileSync(join(charm, "empty"), "");
    fs.writeFileSync(join(charm, "größe"), "x".repeat(200_000));
    await (await client.install("packed", charm, { wait: { settleMs: 0 } })).result();
    const script = "[ -x dispatch -a ! -x empty -a -f empty ] && readlink link && wc -c <größe";
    const action = await client.runAction("packed", "probe", "run", { script });
    assert.equal((await action.result()).tasks[0].stdout.trim(), "dispatch\n200000");
  });

  it("applies overlays", async () => {
    const overlay = join(temporaryFolder(), "alone.yaml");
    fs.writeFileSync(overlay, "applications:\n  storefront:\n");
    const source = await client.source(inProject("examples/shop"), [overlay]);
    const install = await client.install("shop", source, { wait: { skip: true } });
    assert.deepEqual(Object.keys((await install.result()).charms), ["ledger"]);
  });

  it("names remote sources", async () => {
    const kindOf = async (what) => (await client.source(what)).kind;
    assert.equal((await kindOf("ch:postgresql")).value.name, "postgresql");
    assert.equal((await kindOf("https://charms.test/a.charm")).case, "url");
    const { name, path } = (await kindOf("repo:main/bundles/shop.yaml")).value;
    assert.deepEqual([name, path], ["main", "bundles/shop.yaml"]);
  });

  it("refuses what is no source", async () => {
    await assert.rejects(client.source("repo:main"), /repo:NAME\/PATH/);
    await assert.rejects(client.source("postgresql"), /does not exist/);
    await assert.rejects(client.source(temporaryFolder()), /neither bundle.yaml nor metadata.yaml/);
  });
});
