// Opens a file, or packs a folder.

import { createReadStream } from "node:fs";
import { lstat, readdir, readlink, stat } from "node:fs/promises";
import { join } from "node:path";

import { Zip, ZipDeflate } from "fflate";

import { leaveOut, OUTSIDE_CHARMS, type Rules, within } from "./ignore.js";

/** The limit for what is read into memory. A pipe or a device has no size to ask for. */
const MAX_READ_MIB = 512;

const UNIX = 3;
const MODE = { file: 0o100644, executable: 0o100755, link: 0o120777 };

interface Entry {
  name: string;
  mode: number;
  content: Chunks;
}

type Chunks = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Gives the same bytes each time that it is called, so that none need be kept. */
export type Content = () => Chunks;

export async function openOrPack(path: string, signal?: AbortSignal): Promise<Content> {
  const status = await stat(path);
  if (status.isDirectory()) return () => pack(path);
  if (status.isFile()) return () => createReadStream(path);
  const chunks = await readOnce(path, signal);
  return () => chunks;
}

async function readOnce(path: string, signal?: AbortSignal): Promise<Uint8Array[]> {
  const kept = [];
  let size = 0;
  for await (const chunk of createReadStream(path) as AsyncIterable<Uint8Array>) {
    signal?.throwIfAborted();
    size += chunk.length;
    if (size > MAX_READ_MIB << 20) {
      throw new RangeError(`${path} is larger than the limit of ${MAX_READ_MIB} MiB`);
    }
    kept.push(chunk);
  }
  return kept;
}

async function* pack(folder: string): AsyncGenerator<Uint8Array> {
  const written: Uint8Array[] = [];
  const zip = new Zip((error, chunk) => {
    if (error) throw error;
    written.push(chunk);
  });
  for await (const { name, mode, content } of walk(folder, "", OUTSIDE_CHARMS)) {
    const file = new ZipDeflate(name);
    file.os = UNIX;
    file.attrs = mode << 16;
    // A zip holds local time, so this is the same in every time zone.
    file.mtime = new Date(1980, 0, 1, 12);
    zip.add(file);
    for await (const chunk of content) {
      file.push(chunk);
      yield* written.splice(0);
    }
    file.push(new Uint8Array(), true);
  }
  zip.end();
  yield* written;
}

/** In order of name, so that an unchanged folder gives the same artifact. */
async function* walk(folder: string, prefix: string, outer: Rules): AsyncGenerator<Entry> {
  const children = (await readdir(folder)).sort();
  const rules = await within(outer, folder, prefix, children);
  for (const child of children) {
    const path = join(folder, child);
    const name = prefix + child;
    const status = await lstat(path);
    if (leaveOut(rules, name, status.isDirectory())) continue;
    if (status.isDirectory()) {
      yield* walk(path, `${name}/`, rules);
    } else if (status.isSymbolicLink()) {
      yield { name, mode: MODE.link, content: [await readlink(path, "buffer")] };
    } else if (status.isFile()) {
      const mode = status.mode & 0o100 ? MODE.executable : MODE.file;
      yield { name, mode, content: createReadStream(path) };
    } else {
      throw new TypeError(`${path} is not a file, a folder or a symbolic link; move it away`);
    }
  }
}
