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
import { Methods } from "./gen/methods.js";
import type { Operation } from "./operation.js";
import type { Options } from "./options.js";
import type { Values } from "./values.js";

/**
 * Makes a client for `HOST:PORT` or `unix:PATH`. Whatever is not given comes from the environment.
 * The connection itself is made by the first call.
 */
export function connect(address?: string, options: ConnectOptions = {}): Client {
  return new Client(new Connection(resolveEndpoint(address, options)));
}

/** A method that starts an operation resolves once the server accepts it, and rejects if not. */
export class Client extends Methods {
  /** Deploys a bundle or a charm in a model of its own. */
  async install(
    name: string,
    source: string | Source,
    options: Options<InstallRequest, "name" | "source"> = {},
  ): Promise<Operation<RevisionResult>> {
    return this.start(ConnectorService.method.install, { ...options, name, source });
  }

  /** Brings an instance to a source. Without one, applies `parameters` to the current revision. */
  async upgrade(
    name: string,
    source?: string | Source,
    options: Options<UpgradeRequest, "name" | "source"> = {},
  ): Promise<Operation<RevisionResult>> {
    return this.start(ConnectorService.method.upgrade, { ...options, name, source });
  }

  /** Brings an instance back to `revision`, which by default is the one before. */
  async rollback(
    name: string,
    options: Options<RollbackRequest, "name"> = {},
  ): Promise<Operation<RevisionResult>> {
    return this.start(ConnectorService.method.rollback, { ...options, name });
  }

  /** Destroys an instance's model. */
  async uninstall(
    name: string,
    options: Options<UninstallRequest, "name"> = {},
  ): Promise<Operation<UninstallResult>> {
    return this.start(ConnectorService.method.uninstall, { ...options, name });
  }

  /** Runs an action at most once, on the leader or on `units`. */
  async runAction(
    model: string,
    application: string,
    action: string,
    parameters: Values = {},
    options: Options<RunActionRequest, "model" | "application" | "action" | "parameters"> = {},
  ): Promise<Operation<RunActionResult>> {
    return this.start(ActionService.method.runAction, {
      ...options,
      model,
      application,
      action,
      parameters,
    });
  }
}
