import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, it } from "node:test";

import { CharmlineError, Code, connect } from "charmline";
import { ActionService } from "charmline/v1/action_service";
import { OperationState } from "charmline/v1/operation";
import { OperationService } from "charmline/v1/operation_service";
import { TaskState } from "charmline/v1/task";

import { collect, inProject, startProxy, startServer, temporaryFolder } from "./support.js";

describe("an instance's life", () => {
  const wait = { settleMs: 0 };
  const folder = temporaryFolder();
  let server, client;

  const run = (script, options, caller = client) =>
    caller.runAction("lab", "probe", "run", { script }, options);
  // A script stops at a gate until the test opens it.
  const gate = (name) => `until [ -e ${join(folder, name)} ]; do sleep 0.05; done`;
  const open = (name) => writeFileSync(join(folder, name), "");
  const logOf = ({ body }) => (body.case === "log" ? body.value.text : undefined);
  const stateOf = async ({ id }) => (await client.operations.getOperation({ id })).operation.state;

  before(async () => {
    server = await startServer();
    client = connect(server.address);
  });
  after(() => {
    client.close();
    return server.stop();
  });

  it("uploads and installs a charm", async () => {
    const source = await client.source(inProject("tests/charms/probe"));
    const { artifact } = await client.artifacts.getArtifact({ sha256: source.kind.value });
    assert.ok(artifact.size > 0);

    const install = await client.install("lab", source, { wait });
    const kinds = (await collect(install)).map(({ body }) => body.case);
    assert.deepEqual([kinds[0], kinds.at(-1)], ["started", "outcome"]);
    assert.equal((await install.result()).instance.name, "lab");
  });

  it("shows logs while the action runs", async () => {
    const action = await run(`action-log waiting; ${gate("live")}; action-set answer=yes`);
    const result = action.result();
    for await (const event of action) {
      if (logOf(event) !== "waiting") continue;
      assert.equal(await stateOf(action), OperationState.RUNNING);
      open("live");
    }
    assert.equal((await result).tasks[0].results.answer, "yes");
  });

  it("sends native values", async () => {
    const action = await client.runAction("lab", "probe", "typed", {
      count: 42n,
      "dry-run": true,
    });
    const { given } = (await action.result()).tasks[0].results;
    assert.match(given, /"count": ?42\b/);
    assert.match(given, /"dry-run": ?true/);
  });

  it("rejects with a failed action's tasks", async () => {
    const action = await run("action-set done=half; action-fail 'out of paper'");
    const error = await action.result().catch((error) => error);
    assert.ok(error instanceof CharmlineError);
    assert.deepEqual(
      [error.code, error.reason, error.operationId],
      [Code.FailedPrecondition, "ACTION_FAILED", action.id],
    );
    const [task] = error.result.tasks;
    assert.deepEqual(
      [task.state, task.message, task.results.done],
      [TaskState.FAILED, "out of paper", "half"],
    );
  });

  it("cancels", async () => {
    const action = await run(`action-log waiting; ${gate("never")}`);
    for await (const event of action) if (logOf(event)) await action.cancel();
    await assert.rejects(action.result(), { code: Code.Canceled, reason: "CANCELLED" });
  });

  it("follows through two cuts with no gap or repeat", async (t) => {
    let torn = false;
    const proxy = await startProxy(t, server.address, {
      filter(reply) {
        const at = reply.indexOf("second-line");
        if (torn || at < 0) return reply;
        torn = true;
        return reply.subarray(0, at);
      },
    });
    const script = `echo ran >>${folder}/runs; action-log first-line; ${gate("cut")}
      action-log second-line; action-log third-line`;
    const action = await run(script, {}, connect(proxy.address));
    const events = [];
    for await (const event of action) {
      events.push(event);
      if (logOf(event) !== "first-line") continue;
      proxy.reset();
      open("cut");
    }
    assert.equal(proxy.connections, 3);
    assert.deepEqual(events.map(logOf).filter(Boolean), [
      "first-line",
      "second-line",
      "third-line",
    ]);
    assert.deepEqual(
      events.map(({ sequence }) => Number(sequence)),
      events.map((_, index) => index + 1),
    );
    assert.deepEqual(events, await collect(await client.watch(action.id)));
    assert.equal(readFileSync(join(folder, "runs"), "utf8"), "ran\n");
  });

  it("sends the same request again if no event came", async (t) => {
    const proxy = await startProxy(t, server.address, {
      filter: (reply) =>
        proxy.connections === 1 && reply.includes("RunAction") ? Buffer.alloc(0) : reply,
    });
    const request = {
      model: "lab",
      application: "probe",
      action: "run",
      parameters: { script: `echo ran >>${folder}/resent` },
      options: {},
    };
    const original = structuredClone(request);
    const action = await connect(proxy.address).follow(ActionService.method.runAction, request);
    await action.result();
    // A second run would be queued ahead of this one.
    await (await run("true")).result();
    assert.equal(proxy.connections, 2);
    assert.equal(readFileSync(join(folder, "resent"), "utf8"), "ran\n");
    assert.deepEqual(request, original);
  });

  it("hangs up on abort or close, and the operation goes on", async () => {
    const controller = new AbortController();
    const action = await run(gate("abort"), { signal: controller.signal });
    const result = action.result();
    controller.abort();
    await assert.rejects(result, { name: "AbortError" });

    const other = connect(server.address);
    const watched = (await other.watch(action.id)).result();
    other.close();
    await assert.rejects(watched, { code: Code.Canceled, message: /client is closed/ });

    open("abort");
    const { tasks } = await (await client.watch(action.id)).result();
    assert.equal(tasks[0].state, TaskState.COMPLETED);
  });

  it("detaches, and watches from any event", async () => {
    const action = await run("action-log one", { detach: true });
    assert.deepEqual(
      (await collect(action)).map(({ body }) => body.case),
      ["started"],
    );
    const result = await action.result();

    const watched = await client.watch(action.id, 1);
    for await (const { sequence } of watched) if (sequence === 2n) break;
    const rest = await collect(watched);
    assert.equal(rest[0].sequence, 3n);

    const ended = await client.watch(action.id, rest.at(-1).sequence);
    assert.deepEqual(await collect(ended), []);
    assert.deepEqual(await ended.result(), result);
    await assert.rejects(collect(await client.watch(action.id, 999)), {
      reason: "SEQUENCE_OUT_OF_RANGE",
    });
  });

  it("rejects refusals", async () => {
    await assert.rejects(client.runAction("lab", "probe", "dance"), {
      name: "CharmlineError",
      code: Code.NotFound,
      reason: "ACTION_NOT_FOUND",
      operationId: undefined,
    });
    await assert.rejects(client.install("Not A Name", inProject("tests/charms/probe")), {
      code: Code.InvalidArgument,
      field: "name",
    });
    const first = await run("true", { requestId: "once" });
    await assert.rejects(run("false", { requestId: "once" }), {
      reason: "REQUEST_ID_REUSED",
      metadata: { holder: first.id },
    });
    await assert.rejects(client.watch("unknown"), { reason: "OPERATION_NOT_FOUND" });
    await assert.rejects(client.follow(OperationService.method.watchOperation, {}), TypeError);
  });

  it("upgrades, rolls back and uninstalls", async () => {
    const failures = async () => {
      const action = await run("action-set value=$(config-get failures)");
      return String((await action.result()).tasks[0].results.value);
    };
    const parameters = { probe: { config: { failures: 7 } } };
    await (await client.upgrade("lab", undefined, { parameters, wait })).result();
    assert.equal(await failures(), "7");
    await (await client.rollback("lab", { wait })).result();
    assert.equal(await failures(), "1000");
    await (await client.uninstall("lab", { timeoutMs: 60_000 })).result();
    assert.deepEqual((await client.connector.listInstances({})).instances, []);
  });
});
