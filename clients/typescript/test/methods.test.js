import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";

import { connect } from "charmline";

import { collect, inProject, startServer, temporaryFolder } from "./support.js";

describe("the generated methods", () => {
  const finish = async (operation) => (await operation).result();
  let server, client;

  before(async () => {
    server = await startServer();
    client = connect(server.address);
  });
  after(() => {
    client.close();
    return server.stop();
  });

  it("take native values", async () => {
    await finish(client.createModel("spare", { config: { "automatically-retry-hooks": false } }));
    const { config } = await client.getModelConfig("spare");
    assert.equal(config["automatically-retry-hooks"], false);
    const options = { wait: { settleMs: 0 }, timeoutMs: 80_000 };
    await finish(
      client.deployApplication("spare", "probe", inProject("tests/charms/probe"), options),
    );

    await finish(client.exec("spare", ["probe/0"], ["juju-log", "a  b"]));
    const log = await collect(
      client.streamModelLog("spare", { since: new Date(Date.now() - 3_600_000) }),
    );
    assert.ok(log.some(({ body }) => body.value.text === "a  b"));
    await assert.rejects(client.exec("spare", "probe/0", ["true"]), /give an array/);
    await assert.rejects(client.getModelConfig("absent"), { reason: "MODEL_NOT_FOUND" });
  });

  it("copy a file both ways", async () => {
    const [content, path] = [Buffer.alloc(5 << 20, "charm"), join(temporaryFolder(), "copy")];
    assert.equal((await client.uploadFile("spare", "probe/0", path, content)).size, 5n << 20n);
    assert.ok(
      content.equals(Buffer.concat(await collect(client.downloadFile("spare", "probe/0", path)))),
    );
    await assert.rejects(collect(client.downloadFile("spare", "probe/0", `${path}-absent`)), {
      reason: "COPY_FAILED",
    });
  });

  it("list every page, unless their size is set", async () => {
    for (let cores = 1; cores <= 120; cores++) {
      await finish(client.setModelConstraints("spare", `cores=${cores}`));
    }
    const { operations, nextPageToken } = await client.listOperations();
    assert.deepEqual([operations.length, nextPageToken], [123, ""]);
    assert.equal(
      (await client.listOperations({ pageSize: 2, model: "spare" })).operations.length,
      2,
    );
  });
});
