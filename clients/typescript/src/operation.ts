import { randomUUID } from "node:crypto";

import {
  create,
  type DescMessage,
  type DescMethodServerStreaming,
  fromBinary,
  type Message,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import { type Timestamp, timestampMs } from "@bufbuild/protobuf/wkt";
import { type Client as Stub, createClient } from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";

import type { Connection } from "./connection.js";
import { CharmlineError } from "./error.js";
import { type Accepted, persistently } from "./follow.js";
import {
  type OperationEvent,
  OperationEventSchema,
  type OperationOptions,
  OperationOptionsSchema,
  type Outcome,
} from "./gen/charmline/v1/operation_pb.js";
import { OperationService } from "./gen/charmline/v1/operation_service_pb.js";

/** An RPC that starts an operation, such as `ModelService.method.createModel`. */
export type OperationMethod<Input extends DescMessage> = DescMethodServerStreaming<
  Input,
  typeof OperationEventSchema
>;

/** The result of any operation. Narrow it by `$typeName`. */
export type AnyResult = NonNullable<Outcome["result"]["value"]>;

type Results = { [Case in Outcome["result"] as NonNullable<Case["case"]>]: Case["value"] } & {
  waitForCluster: Extract<Outcome["result"], { case: "wait" }>["value"];
};

/** The result that a request leads to. Both are named after their RPC. */
export type ResultOf<Request extends Message> =
  Request["$typeName"] extends `charmline.v1.${infer Rpc}Request`
    ? Uncapitalize<Rpc> extends keyof Results
      ? Results[Uncapitalize<Rpc>]
      : AnyResult
    : AnyResult;

/**
 * Work that the server has accepted. Iterate over it for its events, from `started` to `outcome`.
 * Leaving the loop hangs up, and a later loop goes on from there.
 */
export class Operation<Result = AnyResult> implements AsyncIterable<OperationEvent> {
  readonly #stub: Stub<typeof OperationService>;
  readonly #accepted: Accepted;
  readonly #signal: AbortSignal;
  /** The event that came with the start, until iteration has given it. */
  #first: OperationEvent | undefined;
  #detached = false;
  #sequence = 0n;
  #ending: { sequence: bigint; outcome: Outcome } | undefined;

  private constructor(
    connection: Connection,
    id: string,
    deadline: Timestamp | undefined,
    signal: AbortSignal,
  ) {
    this.#stub = createClient(OperationService, connection);
    this.#accepted = { id, deadlineMs: deadline ? timestampMs(deadline) : 0 };
    this.#signal = signal;
  }

  /** Sends the request until the server accepts or refuses it. */
  static async start<Input extends DescMessage>(
    connection: Connection,
    method: OperationMethod<Input>,
    given: MessageInitShape<Input>,
    signal: AbortSignal,
  ): Promise<Operation<ResultOf<MessageShape<Input>>>> {
    const { request, options } = copyRequest(method, given);
    const detached = options.detach;
    options.requestId ||= randomUUID();
    // Later events are watched for on demand, so an operation that nobody reads holds no stream.
    options.detach = true;

    const events = persistently((call) => send(connection, method, request, call), signal);
    const { value: first } = await events.next();
    await events.return(undefined as never);

    const deadline = first.body.case === "started" ? first.body.value.deadline : undefined;
    type Result = ResultOf<MessageShape<Input>>;
    const operation = new Operation<Result>(connection, first.operationId, deadline, signal);
    operation.#first = first;
    operation.#sequence = first.sequence;
    operation.#detached = detached;
    return operation;
  }

  /** Looks the operation up, since its deadline and its outcome may both lie before `after`. */
  static async watch(
    connection: Connection,
    id: string,
    after: bigint,
    signal: AbortSignal,
  ): Promise<Operation> {
    if (after < 0n) throw new RangeError("`after` is a sequence number; give zero or more");
    const stub = createClient(OperationService, connection);
    const { operation: known } = await stub.getOperation({ id }, { signal });
    const operation = new Operation(connection, id, known?.deadline, signal);
    operation.#sequence = after;
    if (known?.outcome)
      operation.#ending = { sequence: known.lastSequence, outcome: known.outcome };
    return operation;
  }

  get id(): string {
    return this.#accepted.id;
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<OperationEvent, void> {
    const first = this.#first;
    this.#first = undefined;
    if (first) yield first;
    if (this.#detached || this.#sequence === this.#ending?.sequence) return;
    for await (const event of this.#eventsAfter(this.#sequence)) {
      this.#sequence = event.sequence;
      yield event;
    }
  }

  /** Waits for the end, even if detached. A failure rejects with a `CharmlineError`. */
  async result(): Promise<Result> {
    if (!this.#ending) {
      const events = this.#eventsAfter(this.#sequence);
      while (!(await events.next()).done);
    }
    const { error, result } = this.#ending!.outcome;
    if (!error) return result.value as Result;
    throw new CharmlineError(error.message, {
      ...error,
      operationId: this.id,
      result: result.value,
      diagnosis: error.diagnosis,
    });
  }

  /** Asks the server to stop. `result` tells how it ended: work that finished first stands. */
  async cancel(): Promise<void> {
    await this.#stub.cancelOperation({ id: this.id });
  }

  async *#eventsAfter(afterSequence: bigint): AsyncGenerator<OperationEvent, void> {
    const open = (signal: AbortSignal): AsyncIterable<OperationEvent> =>
      this.#stub.watchOperation({ id: this.id, afterSequence }, { signal });
    for await (const event of persistently(open, this.#signal, this.#accepted)) {
      const { sequence, body } = event;
      afterSequence = sequence;
      if (body.case === "outcome") this.#ending = { sequence, outcome: body.value };
      yield event;
      if (body.case === "outcome") return;
    }
  }
}

/** A deep copy, so that each attempt sends the same. Encoding finds bad values before the first. */
function copyRequest<Input extends DescMessage>(
  { name, input, output }: OperationMethod<Input>,
  given: MessageInitShape<Input>,
): { request: MessageShape<Input>; options: OperationOptions } {
  if (output?.typeName !== OperationEventSchema.typeName || !("options" in input.field)) {
    throw new TypeError(
      `${name} does not start an operation; give an RPC such as ModelService.method.createModel`,
    );
  }
  const request = fromBinary(input, toBinary(input, create(input, given)));
  const fields = request as { options?: OperationOptions };
  return { request, options: (fields.options ??= create(OperationOptionsSchema)) };
}

async function* send<Input extends DescMessage>(
  connection: Connection,
  method: OperationMethod<Input>,
  request: MessageShape<Input>,
  signal: AbortSignal,
): AsyncGenerator<OperationEvent, void> {
  const input = createAsyncIterable([request as MessageInitShape<Input>]);
  const response = await connection.stream(method, signal, undefined, undefined, input);
  yield* response.message;
}
