// Reads an operation's events, attaching again whenever the stream is cut.

import { setTimeout as sleep } from "node:timers/promises";

import { Code } from "@connectrpc/connect";

import { CharmlineError } from "./error.js";
import type { OperationEvent } from "./gen/charmline/v1/operation_pb.js";

/** The least time for which to keep trying without the server. */
const PATIENCE_MS = 10_000;
const PAUSE_MS = 250;
/** How long a request is sent again once the server has said that it may have been admitted. */
const DOUBT_MS = 60_000;
/** The deadline of one call. An operation that lasts longer is attached to again. */
const ATTACHMENT_MS = 3_600_000;

/** A broken connection shows under several codes. */
const CUT_CODES = [Code.Unavailable, Code.Unknown, Code.Internal, Code.Canceled];

/** An operation that the server has accepted. Before its deadline, it is never given up. */
export interface Accepted {
  id: string;
  deadlineMs: number;
}

/**
 * Yields the events of `open`, without heartbeats, and calls it again after each cut. It ends only
 * by throwing, so the caller stops at the event that it wants.
 */
export async function* persistently(
  open: (signal: AbortSignal) => AsyncIterable<OperationEvent>,
  signal: AbortSignal,
  accepted?: Accepted,
): AsyncGenerator<OperationEvent, never> {
  let cutAt: number | undefined;
  let known = accepted;
  for (;;) {
    signal.throwIfAborted();
    // Connect leaves a call open when its reader stops, unless it is aborted.
    const call = new AbortController();
    const hangUp = (): void => call.abort();
    signal.addEventListener("abort", hangUp);
    // Connect's own timer would outlive such a call, and keep the process alive.
    const deadline = setTimeout(hangUp, ATTACHMENT_MS).unref();
    let cause: CharmlineError | undefined;
    try {
      for await (const event of open(call.signal)) {
        cutAt = undefined;
        if (event.body.case !== "heartbeat") yield event;
      }
    } catch (error) {
      signal.throwIfAborted();
      cause = CharmlineError.from(error, accepted?.id);
      if (!isCut(cause, accepted !== undefined, cutAt !== undefined)) throw cause;
      if (cause.reason === "ADMISSION_UNKNOWN") {
        const id = cause.metadata.operation_id ?? "";
        known = { id, deadlineMs: known?.deadlineMs ?? Date.now() + DOUBT_MS };
      }
    } finally {
      clearTimeout(deadline);
      signal.removeEventListener("abort", hangUp);
      hangUp();
    }
    cutAt ??= performance.now();
    const overdue = !known || known.deadlineMs < Date.now();
    if (overdue && performance.now() - cutAt > PATIENCE_MS) throw lost(cause, known?.id);
    await sleep(PAUSE_MS, undefined, { signal }).catch(() => signal.throwIfAborted());
  }
}

/** Whether the status says nothing about the operation. The server gives a reason with its own. */
function isCut({ code, reason }: CharmlineError, started: boolean, wasCut: boolean): boolean {
  if (!reason) return CUT_CODES.includes(code);
  if (reason === "SHUTTING_DOWN" || reason === "ADMISSION_UNKNOWN") return true;
  // After a cut, a server without its store cannot tell whether the first try was admitted.
  if (reason === "STORE_UNAVAILABLE" && wasCut) return true;
  return started && code === Code.Unavailable;
}

function lost(cause: CharmlineError | undefined, operationId: string | undefined): CharmlineError {
  const remedy = operationId
    ? `see how it ended with watch("${operationId}")`
    : "see whether it started with operations.listOperations";
  const message = `lost the server (${cause?.message ?? "the stream ended early"}); ${remedy}`;
  return new CharmlineError(message, { code: Code.Unavailable, operationId, cause });
}
