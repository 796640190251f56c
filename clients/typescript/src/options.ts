import type { MessageInitShape } from "@bufbuild/protobuf";
import type { Duration } from "@bufbuild/protobuf/wkt";

import type {
  NewModelSchema,
  UpgradeActionSchema,
} from "./gen/charmline/v1/connector_service_pb.js";
import type { OperationOptionsSchema } from "./gen/charmline/v1/operation_pb.js";
import type { ApplicationParametersSchema } from "./gen/charmline/v1/source_pb.js";
import type { WaitOptionsSchema, WorkloadState } from "./gen/charmline/v1/status_pb.js";
import { toDuration, toStruct, type Values } from "./values.js";

export interface Signalled {
  /** Hangs up, and rejects with the signal's reason. An operation goes on in the server. */
  signal?: AbortSignal;
}

/** What counts as ready. */
export interface WaitSettings {
  skip?: boolean;
  accept?: WorkloadState[];
  settleMs?: number;
  errorGraceMs?: number;
}

/** Config and scale for one application, over those of the source. */
export interface ApplicationSettings {
  config?: Values;
  scale?: number;
}

interface CommonOptions extends Signalled {
  /** The same id replays the same operation. The default is a random one. */
  requestId?: string;
  /** The limit for the whole operation. The default is one hour. */
  timeoutMs?: number;
  /** The longest silence from the thing being watched. */
  progressTimeoutMs?: number;
  /** Ends iteration after the first event. */
  detach?: boolean;
}

interface NativeFields {
  wait?: WaitSettings;
  parameters?: Record<string, ApplicationSettings>;
  newModel?: MessageInitShape<typeof NewModelSchema>;
  before?: MessageInitShape<typeof UpgradeActionSchema>[];
  after?: MessageInitShape<typeof UpgradeActionSchema>[];
}

/** The fields of a request in native form, without those that are `Given` as arguments. */
export type Options<Request, Given extends keyof Request> = CommonOptions &
  Pick<NativeFields, Exclude<keyof Request, Given> & keyof NativeFields> &
  Partial<Omit<Request, Given | keyof NativeFields | "options" | "$typeName" | "$unknown">>;

interface WireFields {
  options: MessageInitShape<typeof OperationOptionsSchema>;
  wait: MessageInitShape<typeof WaitOptionsSchema> | undefined;
  parameters: Record<string, MessageInitShape<typeof ApplicationParametersSchema>>;
}

/** Turns options into a request's fields. A request ignores those that it does not have. */
export function toFields<Given extends CommonOptions & NativeFields>(
  given: Given,
): Omit<Given, "wait" | "parameters"> & WireFields {
  const { wait, parameters = {}, ...rest } = given;
  return {
    ...rest,
    options: {
      requestId: given.requestId,
      timeout: optionalDuration(given.timeoutMs),
      progressTimeout: optionalDuration(given.progressTimeoutMs),
      detach: given.detach,
    },
    wait: wait && {
      skip: wait.skip,
      accept: wait.accept,
      settle: optionalDuration(wait.settleMs),
      errorGrace: optionalDuration(wait.errorGraceMs),
    },
    parameters: Object.fromEntries(
      Object.entries(parameters).map(([application, { config, scale }]) => [
        application,
        { config: config && toStruct(config), scale },
      ]),
    ),
  };
}

function optionalDuration(milliseconds: number | undefined): Duration | undefined {
  return milliseconds === undefined ? undefined : toDuration(milliseconds);
}
