export { Code } from "@connectrpc/connect";
export { durationMs as fromDuration } from "@bufbuild/protobuf/wkt";

export type { CallOptions } from "./calls.js";
export { Client, connect } from "./client.js";
export type { ConnectOptions } from "./endpoint.js";
export { CharmlineError } from "./error.js";
export type { OperationEvent } from "./gen/charmline/v1/operation_pb.js";
export type { AnyResult, Operation, OperationMethod, ResultOf } from "./operation.js";
export type {
  ApplicationSettings,
  CommonOptions,
  Options,
  Signalled,
  WaitSettings,
} from "./options.js";
export { toDuration, toStruct, type Value, type Values } from "./values.js";
