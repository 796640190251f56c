import assert from "node:assert/strict";
import { describe, it } from "node:test";

import { Code } from "@connectrpc/connect";
import { CharmlineError } from "charmline";

import { persistently } from "../dist/follow.js";

/** The first event from a server whose answers have these reasons until it admits the request. */
async function firstEvent(reasons) {
  async function* open() {
    const reason = reasons.shift();
    if (reason) throw new CharmlineError("the store failed", { code: Code.Unavailable, reason });
    yield { operationId: "a1", body: { case: "started" } };
  }
  for await (const event of persistently(open, new AbortController().signal)) return event;
}

describe("admission", () => {
  it("sends a request in doubt again", async () => {
    assert.equal((await firstEvent(["ADMISSION_UNKNOWN", "STORE_UNAVAILABLE"])).operationId, "a1");
  });

  it("does not send a refused request again", async () => {
    await assert.rejects(firstEvent(["STORE_UNAVAILABLE"]), { reason: "STORE_UNAVAILABLE" });
  });
});
