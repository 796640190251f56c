import type { DescMessage, MessageInitShape, MessageShape } from "@bufbuild/protobuf";

import { Connection } from "./connection.js";
import { type ConnectOptions, resolveEndpoint } from "./endpoint.js";
import { ActionService, type RunActionRequest } from "./gen/charmline/v1/action_service_pb.js";
import {
  ConnectorService,
  type InstallRequest,
  type RollbackRequest,
  type UninstallRequest,
  type UpgradeRequest,
} from "./gen/charmline/v1/connector_service_pb.js";
import type { RevisionResult, UninstallResult } from "./gen/charmline/v1/instance_pb.js";
import type { Source } from "./gen/charmline/v1/source_pb.js";
import type { RunActionResult } from "./gen/charmline/v1/task_pb.js";
import { Operation, type OperationMethod, type ResultOf } from "./operation.js";
import { type Options, type Signalled, toFields } from "./options.js";
import { openOrPack } from "./pack.js";
import { resolveSource } from "./source.js";
import { Stubs } from "./stubs.js";
import { upload } from "./upload.js";
import { toStruct, type Values } from "./values.js";

/**
 * Makes a client for `HOST:PORT` or `unix:PATH`. Whatever is not given comes from the environment.
 * The connection itself is made by the first call.
 */
export function connect(address?: string, options: ConnectOptions = {}): Client {
  return new Client(new Connection(resolveEndpoint(address, options)));
}

/** A method that starts an operation resolves once the server accepts it, and rejects if not. */
export class Client extends Stubs {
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
  follow<Input extends DescMessage>(
    method: OperationMethod<Input>,
    request: MessageInitShape<Input>,
    { signal }: Signalled = {},
  ): Promise<Operation<ResultOf<MessageShape<Input>>>> {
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

  /** Deploys a bundle or a charm in a model of its own. */
  async install(
    name: string,
    source: string | Source,
    options: Options<InstallRequest, "name" | "source"> = {},
  ): Promise<Operation<RevisionResult>> {
    const request = { ...toFields(options), name, source: await this.#resolve(source, options) };
    return this.follow(ConnectorService.method.install, request, options);
  }

  /** Brings an instance to a source. Without one, applies `parameters` to the current revision. */
  async upgrade(
    name: string,
    source?: string | Source,
    options: Options<UpgradeRequest, "name" | "source"> = {},
  ): Promise<Operation<RevisionResult>> {
    const request = { ...toFields(options), name, source: await this.#resolve(source, options) };
    return this.follow(ConnectorService.method.upgrade, request, options);
  }

  /** Brings an instance back to `revision`, which by default is the one before. */
  async rollback(
    name: string,
    options: Options<RollbackRequest, "name"> = {},
  ): Promise<Operation<RevisionResult>> {
    return this.follow(ConnectorService.method.rollback, { ...toFields(options), name }, options);
  }

  /** Destroys an instance's model. */
  async uninstall(
    name: string,
    options: Options<UninstallRequest, "name"> = {},
  ): Promise<Operation<UninstallResult>> {
    return this.follow(ConnectorService.method.uninstall, { ...toFields(options), name }, options);
  }

  /** Runs an action at most once, on the leader or on `units`. */
  async runAction(
    model: string,
    application: string,
    action: string,
    parameters: Values = {},
    options: Options<RunActionRequest, "model" | "application" | "action" | "parameters"> = {},
  ): Promise<Operation<RunActionResult>> {
    const request = {
      ...toFields(options),
      model,
      application,
      action,
      parameters: toStruct(parameters),
    };
    return this.follow(ActionService.method.runAction, request, options);
  }

  /** Hangs up on every call. Operations go on in the server. An idle client needs no closing. */
  close(): void {
    this.#connection.close();
  }

  async #resolve(
    source: string | Source | undefined,
    options: Signalled,
  ): Promise<Source | undefined> {
    return typeof source === "string" ? this.source(source, [], options) : source;
  }
}
