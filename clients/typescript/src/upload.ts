import { createHash } from "node:crypto";

import type { Client as Stub } from "@connectrpc/connect";
import { createAsyncIterable } from "@connectrpc/connect/protocol";

import { CharmlineError } from "./error.js";
import type { ArtifactService } from "./gen/charmline/v1/artifact_service_pb.js";

const CHUNK_BYTES = 1 << 20;
const UPLOAD_TIMEOUT_MS = 3_600_000;

type Artifacts = Stub<typeof ArtifactService>;

/** Stores the content unless the server has it, and gives its SHA-256. */
export async function upload(
  artifacts: Artifacts,
  content: Uint8Array,
  signal?: AbortSignal,
): Promise<string> {
  const sha256 = createHash("sha256").update(content).digest("hex");
  if (await isStored(artifacts, sha256, signal)) return sha256;

  const messages = [{ sha256, chunk: content.subarray(0, CHUNK_BYTES) }];
  for (let start = CHUNK_BYTES; start < content.length; start += CHUNK_BYTES) {
    messages.push({ sha256: "", chunk: content.subarray(start, start + CHUNK_BYTES) });
  }
  try {
    const call = { signal, timeoutMs: UPLOAD_TIMEOUT_MS };
    await artifacts.uploadArtifact(createAsyncIterable(messages), call);
  } catch (error) {
    signal?.throwIfAborted();
    throw CharmlineError.from(error);
  }
  return sha256;
}

async function isStored(
  artifacts: Artifacts,
  sha256: string,
  signal?: AbortSignal,
): Promise<boolean> {
  try {
    await artifacts.getArtifact({ sha256 }, { signal });
    return true;
  } catch (error) {
    if (error instanceof CharmlineError && error.reason === "ARTIFACT_NOT_FOUND") return false;
    throw error;
  }
}
