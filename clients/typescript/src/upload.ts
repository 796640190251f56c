import { createHash } from "node:crypto";

import type { Client as Stub } from "@connectrpc/connect";

import { CharmlineError } from "./error.js";
import type { ArtifactService } from "./gen/charmline/v1/artifact_service_pb.js";
import type { Content } from "./pack.js";

export const CHUNK_BYTES = 1 << 20;
export const UPLOAD_TIMEOUT_MS = 3_600_000;

type Artifacts = Stub<typeof ArtifactService>;

/** Stores the content unless the server has it, and gives its SHA-256. */
export async function upload(
  artifacts: Artifacts,
  content: Content,
  signal?: AbortSignal,
): Promise<string> {
  const hash = createHash("sha256");
  let size = 0n;
  for await (const part of content()) {
    signal?.throwIfAborted();
    hash.update(part);
    size += BigInt(part.length);
  }
  const sha256 = hash.digest("hex");
  if (await isStored(artifacts, sha256, signal)) return sha256;

  async function* messages(): AsyncGenerator<{
    sha256?: string;
    size?: bigint;
    chunk?: Uint8Array;
  }> {
    yield { sha256, size };
    for await (const part of content()) {
      for (let start = 0; start < part.length; start += CHUNK_BYTES) {
        yield { chunk: part.subarray(start, start + CHUNK_BYTES) };
      }
    }
  }
  try {
    const call = { signal, timeoutMs: UPLOAD_TIMEOUT_MS };
    await artifacts.uploadArtifact(messages(), call);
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
