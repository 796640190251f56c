import type { MessageInitShape } from "@bufbuild/protobuf";

import type {
  NewModelSchema,
  UpgradeActionSchema,
} from "./gen/charmline/v1/connector_service_pb.js";
import type { WorkloadState } from "./gen/charmline/v1/status_pb.js";
import type { Values } from "./values.js";

export interface Signalled {
  /** Hangs up, and rejects with the signal's reason. An operation goes on in the server. */
  signal?: AbortSignal;
}

/** What counts as ready. */
export interface WaitSettings {
  skip?: boolean;
  accept?: WorkloadState[];
  failOn?: WorkloadState[];
  settleMs?: number;
  errorGraceMs?: number;
}

/** Config and scale for one application, over those of the source. */
export interface ApplicationSettings {
  config?: Values;
  scale?: number;
}

export interface CommonOptions extends Signalled {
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
