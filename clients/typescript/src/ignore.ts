// What is left out of a packed folder. A charm's .jujuignore is read by Juju's rules, which unlike
// Git's have braces, and anchor a pattern only if it starts with a slash.

import { isUtf8 } from "node:buffer";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

const FILE = ".jujuignore";
/** What tools keep beside code. */
const ALWAYS = [".git", ".hg", ".svn", ".bzr", ".tox", ".venv", "__pycache__"];
/** Juju's defaults also name /revision and /version, but it then writes both files back. */
const IN_A_CHARM = ["/build/", FILE];
const TOKEN = /\/\*\*\/|\*\*|\[[^\]]+\]|\\.|./gsu;
const WILDCARDS: Partial<Record<string, string>> = {
  "/**/": "/(?:.*/)?",
  "**": ".*",
  "*": "[^/]*",
  "?": "[^/]",
};

interface Rule {
  pattern: RegExp;
  keeps: boolean;
  isForFolders: boolean;
}

export interface Rules {
  rules: Rule[];
  /** The charm's path in the archive, if these are a charm's rules. */
  charm?: string;
}

export const OUTSIDE_CHARMS: Rules = { rules: ALWAYS.map(parse) };

/** The rules of the charm in `folder`, or `outer` if it is no charm or lies within one. */
export async function within(
  outer: Rules,
  folder: string,
  prefix: string,
  children: string[],
): Promise<Rules> {
  if (outer.charm !== undefined || !children.includes("metadata.yaml")) return outer;
  const file = join(folder, FILE);
  const own = children.includes(FILE) ? await readFile(file) : Buffer.of();
  if (!isUtf8(own) || own.includes(0)) throw new TypeError(`${file} is not UTF-8; save it as that`);
  const rules = [...outer.rules, ...IN_A_CHARM.map(parse)];
  for (const [index, indented] of own.toString().split(/\r?\n/).entries()) {
    const line = indented.trimStart();
    try {
      if (line && !line.startsWith("#")) rules.push(parse(line));
    } catch (cause) {
      const problem = "the pattern cannot be read; check its brackets and braces";
      throw new TypeError(`${file}, line ${index + 1}: ${problem}`, { cause });
    }
  }
  return { rules, charm: prefix };
}

/** `name` is the entry's path in the archive. The last rule that matches decides. */
export function leaveOut({ rules, charm = "" }: Rules, name: string, isFolder: boolean): boolean {
  const path = `/${name.slice(charm.length)}`;
  const matching = rules.filter(
    (rule) => (isFolder || !rule.isForFolders) && rule.pattern.test(path),
  );
  return matching.at(-1)?.keeps === false;
}

function parse(line: string): Rule {
  const written = line.replace(/^!/, "").replace(/(?<!\\) +$/, "");
  const glob = written.replace(/\/$/, "").replace(/^\*\*\//, "");
  const pattern = compile(glob.startsWith("/") ? glob : `**/${glob}`);
  return { pattern, keeps: line.startsWith("!"), isForFolders: written.endsWith("/") };
}

function compile(glob: string): RegExp {
  const escape = (text: string) => text.replace(/[$()*+.?[\\\]^{|}]/g, "\\$&");
  let braces = 0;
  const expression = glob.replace(TOKEN, (token) => {
    if (token === "{") {
      braces++;
      return "(?:";
    }
    if (token === "}" && braces) {
      braces--;
      return ")";
    }
    if (token === "," && braces) return "|";
    if (token === "[") throw new SyntaxError("a bracket is not closed");
    if (token.startsWith("[!")) return `[^${escape(token.slice(2, -1))}]`;
    if (token.startsWith("[")) return `[${escape(token.slice(1, -1))}]`;
    return WILDCARDS[token] ?? escape(token.replace(/^\\/, ""));
  });
  return new RegExp(`^${expression}$`, "su");
}
