import { Code, ConnectError } from "@connectrpc/connect";

import { readDetails, type StatusDetails } from "./details.js";
import type { Diagnosis } from "./gen/charmline/v1/diagnosis_pb.js";
import type { AnyResult } from "./operation.js";

interface Facts extends StatusDetails, ErrorOptions {
  code: Code;
  operationId?: string;
  result?: AnyResult;
  diagnosis?: Diagnosis;
}

/** A refusal, a failed operation, or a server that cannot be reached. */
export class CharmlineError extends Error {
  override readonly name = "CharmlineError";
  readonly code: Code;
  /** A stable word to branch on, such as `ACTION_FAILED`. Unset if the service did not answer. */
  readonly reason: string | undefined;
  /** Facts for programs, such as `task_ids`. */
  readonly metadata: Readonly<Record<string, string>>;
  /** The request's field that is at fault. */
  readonly field: string | undefined;
  /** Unset if no operation is known to have started. */
  readonly operationId: string | undefined;
  /** What a failed operation still produced, such as an action's tasks. */
  readonly result: AnyResult | undefined;
  /** The evidence, if a wait for readiness failed or timed out. */
  readonly diagnosis: Diagnosis | undefined;

  constructor(message: string, facts: Facts) {
    super(message, facts);
    this.code = facts.code;
    this.reason = facts.reason;
    this.metadata = facts.metadata ?? {};
    this.field = facts.field;
    this.operationId = facts.operationId;
    this.result = facts.result;
    this.diagnosis = facts.diagnosis;
  }

  /** Converts whatever a stub threw. */
  static from(error: unknown, operationId?: string): CharmlineError {
    if (error instanceof CharmlineError) return error;
    const status = ConnectError.from(error);
    return new CharmlineError(status.rawMessage, {
      ...readDetails(status),
      code: isBrokenConnection(status) ? Code.Unavailable : status.code,
      operationId: operationId ?? status.metadata.get("charmline-operation-id") ?? undefined,
      cause: error,
    });
  }
}

/** Connect reports a reset as ABORTED, and half a message as INVALID_ARGUMENT. */
function isBrokenConnection({ code, metadata }: ConnectError): boolean {
  return !metadata.has("grpc-status") && (code === Code.Aborted || code === Code.InvalidArgument);
}
