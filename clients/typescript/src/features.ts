// Refuses a request with a field that the server is too old to know, and would ignore.

import {
  isReflectList,
  isReflectMap,
  isReflectMessage,
  type ReflectMessage,
} from "@bufbuild/protobuf/reflect";
import { type Client as Stub, Code } from "@connectrpc/connect";

import { CharmlineError } from "./error.js";
import type { ServerService } from "./gen/charmline/v1/server_service_pb.js";
import { LATER_FIELDS } from "./gen/later_fields.js";

export async function checkFeatures(
  server: Stub<typeof ServerService>,
  request: ReflectMessage,
  signal?: AbortSignal,
): Promise<void> {
  const needed = [...laterFields(request)];
  if (needed.length === 0) return;
  const { features } = await server.getServerInfo({}, { signal }).catch((error: unknown) => {
    if (error instanceof CharmlineError && error.code === Code.Unimplemented)
      return { features: [] as string[] };
    throw error;
  });
  const lacking = needed.find((name) => !features.includes(name));
  if (lacking === undefined) return;
  throw new CharmlineError(
    `the server is too old to know ${lacking}, and would ignore it; upgrade it, or leave that out`,
    { code: Code.FailedPrecondition, reason: "SERVER_TOO_OLD" },
  );
}

function* laterFields(value: unknown): Generator<string, void> {
  if (isReflectList(value) || isReflectMap(value)) {
    for (const item of value.values()) yield* laterFields(item);
  } else if (isReflectMessage(value) && value.desc.typeName.startsWith("charmline.")) {
    for (const field of value.fields.filter((field) => value.isSet(field))) {
      const name = `${value.desc.name}.${field.name}`;
      if (LATER_FIELDS.has(name)) yield name;
      if (field.message) yield* laterFields(value.get(field));
    }
  }
}
