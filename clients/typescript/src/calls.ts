import type {
  DescMessage,
  DescMethodClientStreaming,
  DescMethodServerStreaming,
  DescMethodUnary,
  MessageInitShape,
  MessageShape,
} from "@bufbuild/protobuf";
import { create, merge } from "@bufbuild/protobuf";
import { reflect } from "@bufbuild/protobuf/reflect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";

import type { Connection } from "./connection.js";
import { CharmlineError } from "./error.js";
import { checkFeatures } from "./features.js";
import type { Source } from "./gen/charmline/v1/source_pb.js";
import type {
  DownloadFileResponseSchema,
  UploadFileRequestSchema,
  UploadFileResponse,
  UploadFileResponseSchema,
} from "./gen/charmline/v1/unit_service_pb.js";
import { Operation, type OperationMethod, type ResultOf } from "./operation.js";
import type { Signalled } from "./options.js";
import { openOrPack } from "./pack.js";
import { toRequest } from "./request.js";
import { resolveSource } from "./source.js";
import { Stubs } from "./stubs.js";
import { CHUNK_BYTES, upload, UPLOAD_TIMEOUT_MS } from "./upload.js";

export interface CallOptions extends Signalled {
  /** The call's deadline. The default is two minutes, an hour for a file, and none for a stream. */
  timeoutMs?: number;
}

/** A request's fields in native form, beside the options of the call. */
type Given = CallOptions & Readonly<Record<string, unknown>>;

/** The ways to call an RPC, which the generated methods share. */
export abstract class Calls extends Stubs {
  readonly #connection: Connection;

  constructor(connection: Connection) {
    super(connection);
    this.#connection = connection;
  }

  /** Stores bytes, a file, or a folder as a zip, and gives the artifact's SHA-256. */
  async upload(what: string | Uint8Array, { signal }: Signalled = {}): Promise<string> {
    const content = typeof what === "string" ? await openOrPack(what, signal) : () => [what];
    return upload(this.artifacts, content, signal);
  }

  /** Names `ch:NAME`, `repo:NAME/PATH` or a URL, or uploads a local path. Overlays are files. */
  source(what: string, overlays: readonly string[] = [], options: Signalled = {}): Promise<Source> {
    return resolveSource(what, overlays, (path) => this.upload(path, options));
  }

  /** Starts any operation, as in `follow(ModelService.method.createModel, request)`. */
  async follow<Input extends DescMessage>(
    method: OperationMethod<Input>,
    request: MessageInitShape<Input>,
    { signal }: Signalled = {},
  ): Promise<Operation<ResultOf<MessageShape<Input>>>> {
    await checkFeatures(this.server, reflect(method.input, create(method.input, request)), signal);
    return Operation.start(this.#connection, method, request, this.#connection.untilClosed(signal));
  }

  /** Follows an existing operation, from the event after the one numbered `after`. */
  async watch(
    id: string,
    after: bigint | number = 0,
    { signal }: Signalled = {},
  ): Promise<Operation> {
    return Operation.watch(
      this.#connection,
      id,
      BigInt(after),
      this.#connection.untilClosed(signal),
    );
  }

  /** Hangs up on every call. Operations go on in the server. An idle client needs no closing. */
  close(): void {
    this.#connection.close();
  }

  protected async start<Input extends DescMessage>(
    method: OperationMethod<Input>,
    given: Given,
  ): Promise<Operation<ResultOf<MessageShape<Input>>>> {
    return this.follow(method, await this.#request(method.input, given), given);
  }

  protected async ask<Input extends DescMessage, Output extends DescMessage>(
    method: DescMethodUnary<Input, Output>,
    given: Given,
  ): Promise<MessageShape<Output>> {
    const request = await this.#request(method.input, given);
    await checkFeatures(this.server, reflect(method.input, request), given.signal);
    const { signal, timeoutMs } = given;
    return (await this.#connection.unary(method, signal, timeoutMs, undefined, request)).message;
  }

  /** Joins every page, unless the request sets the size of one. */
  protected async list<Input extends DescMessage, Output extends DescMessage>(
    method: DescMethodUnary<Input, Output>,
    given: Given,
  ): Promise<MessageShape<Output>> {
    const whole = await this.ask(method, given);
    const pages = whole as { nextPageToken?: string };
    while (pages.nextPageToken && !given.pageSize) {
      const next = await this.ask(method, { ...given, pageToken: pages.nextPageToken });
      pages.nextPageToken = "";
      merge(method.output, whole, next);
    }
    return whole;
  }

  protected async *stream<Input extends DescMessage, Output extends DescMessage>(
    method: DescMethodServerStreaming<Input, Output>,
    given: Given,
  ): AsyncGenerator<MessageShape<Output>, void> {
    const request = await this.#request(method.input, given);
    await checkFeatures(this.server, reflect(method.input, request), given.signal);
    yield* this.#replies(method, createAsyncIterable([request]), given);
  }

  protected async send(
    method: DescMethodClientStreaming<
      typeof UploadFileRequestSchema,
      typeof UploadFileResponseSchema
    >,
    given: Given,
    content: Blob | Uint8Array,
  ): Promise<UploadFileResponse> {
    const file = content instanceof Blob ? content : new Blob([content]);
    const head = toRequest(method.input, { ...given, size: BigInt(file.size) });
    async function* parts(): AsyncGenerator<MessageInitShape<typeof UploadFileRequestSchema>> {
      yield head;
      for (let start = 0; start < file.size; start += CHUNK_BYTES) {
        yield { chunk: new Uint8Array(await file.slice(start, start + CHUNK_BYTES).arrayBuffer()) };
      }
    }
    let last: UploadFileResponse | undefined;
    for await (last of this.#replies(method, parts(), { timeoutMs: UPLOAD_TIMEOUT_MS, ...given }));
    return last!;
  }

  protected async *receive<Input extends DescMessage>(
    method: DescMethodServerStreaming<Input, typeof DownloadFileResponseSchema>,
    given: Given,
  ): AsyncGenerator<Uint8Array, void> {
    for await (const part of this.stream(method, { timeoutMs: UPLOAD_TIMEOUT_MS, ...given })) {
      yield part.chunk;
    }
  }

  async #request<Input extends DescMessage>(
    schema: Input,
    given: Given,
  ): Promise<MessageShape<Input>> {
    const what = given.source;
    const source = typeof what === "string" ? await this.source(what, [], given) : what;
    return toRequest(schema, { ...given, source });
  }

  /** Leaving the loop hangs up. */
  async *#replies<Input extends DescMessage, Output extends DescMessage>(
    method: DescMethodServerStreaming<Input, Output> | DescMethodClientStreaming<Input, Output>,
    requests: AsyncIterable<MessageInitShape<Input>>,
    { signal, timeoutMs }: CallOptions,
  ): AsyncGenerator<MessageShape<Output>, void> {
    const left = new AbortController();
    const ended = AbortSignal.any([left.signal, this.#connection.untilClosed(signal)]);
    try {
      yield* (await this.#connection.stream(method, ended, timeoutMs, undefined, requests)).message;
    } catch (error) {
      signal?.throwIfAborted();
      throw CharmlineError.from(error);
    } finally {
      left.abort();
    }
  }
}
