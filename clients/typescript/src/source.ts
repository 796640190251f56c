import { existsSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { basename, join } from "node:path";

import { create, type MessageInitShape } from "@bufbuild/protobuf";

import { type Source, SourceSchema } from "./gen/charmline/v1/source_pb.js";

type Kind = MessageInitShape<typeof SourceSchema>["kind"];

/** Makes the source that `what` names, and passes a local path to `upload`. */
export async function resolveSource(
  what: string,
  overlayPaths: readonly string[],
  upload: (path: string) => Promise<string>,
): Promise<Source> {
  const overlays = await Promise.all(
    overlayPaths.map(async (path) => ({
      path: basename(path),
      content: { case: "data" as const, value: await readFile(path) },
    })),
  );
  const kind = remoteKind(what) ?? { case: "artifact", value: await upload(checkLocal(what)) };
  return create(SourceSchema, { kind, overlays });
}

function remoteKind(what: string): Kind {
  if (what.startsWith("ch:"))
    return { case: "charmhub", value: { name: what.slice("ch:".length) } };
  if (/^https?:\/\//i.test(what)) return { case: "url", value: { url: what } };
  if (!what.startsWith("repo:")) return undefined;

  const [, name, path] = /^repo:([^/]+)\/(.+)$/.exec(what) ?? [];
  if (!name) throw new TypeError(`"${what}" names no file in a repository; write repo:NAME/PATH`);
  return { case: "repository", value: { name, path } };
}

function checkLocal(path: string): string {
  const status = statSync(path, { throwIfNoEntry: false });
  if (!status) {
    throw new TypeError(`"${path}" does not exist; give a path, ch:NAME, repo:NAME/PATH or a URL`);
  }
  const holds = (name: string): boolean => existsSync(join(path, name));
  if (status.isDirectory() && !["bundle.yaml", "metadata.yaml", "Chart.yaml"].some(holds)) {
    throw new TypeError(
      `${path} has neither bundle.yaml nor metadata.yaml, and no Chart.yaml; ` +
        "if it is a charm's source, run `charmcraft pack` and give the .charm file",
    );
  }
  return path;
}
