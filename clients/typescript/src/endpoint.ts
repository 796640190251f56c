// Works out where the server is and how to prove who is calling.

import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createSecureContext, type SecureContext } from "node:tls";

export interface ConnectOptions {
  /**
   * Sent as a bearer token, on any transport. The default is `CHARMLINE_TOKEN`, or else
   * what the file `CHARMLINE_TOKEN_FILE` holds at each call.
   */
  token?: string;
  /** Uses TLS with Node's trusted roots. Each of the options below implies it. */
  tls?: boolean;
  /** The authority to trust instead: a PEM file's path, or its bytes. */
  caCertificate?: string | Uint8Array;
  /** The caller's certificate for mutual TLS: a PEM file's path, or its bytes. */
  certificate?: string | Uint8Array;
  /** That certificate's private key: a PEM file's path, or its bytes. */
  key?: string | Uint8Array;
  /** The name to expect in the server's certificate. The default is the address's host. */
  serverName?: string;
}

export interface Endpoint {
  socket: { path: string } | { host: string; port: number };
  authority: string;
  token?: () => string | Promise<string>;
  tls?: { context: SecureContext; serverName: string };
}

export function resolveEndpoint(address: string | undefined, options: ConnectOptions): Endpoint {
  const place = parseAddress(address ?? environment("SERVER") ?? "127.0.0.1:50051");
  const token = findToken(options.token ?? environment("TOKEN"), environment("TOKEN_FILE"));
  const context = secureContext(options);
  const host = "host" in place.socket ? place.socket.host : "localhost";
  return { ...place, token, tls: context && { context, serverName: options.serverName ?? host } };
}

function findToken(given: string | undefined, path: string | undefined): Endpoint["token"] {
  if (given) {
    checked(given);
    return () => given;
  }
  if (given !== undefined || !path) return undefined;
  const tokenIn = (text: string): string => {
    if (text.trim()) return checked(text.trim());
    throw new TypeError(`${path} is empty; put the token in it, or unset CHARMLINE_TOKEN_FILE`);
  };
  tokenIn(readFileSync(path, "utf8"));
  return async () => tokenIn(await readFile(path, "utf8"));
}

function checked(token: string): string {
  if (/^[!-~]+$/.test(token)) return token;
  throw new TypeError("the token must be printable ASCII; remove any spaces and line breaks");
}

function parseAddress(address: string): Pick<Endpoint, "socket" | "authority"> {
  const path = /^unix:(?:\/\/)?(.+)$/.exec(address)?.[1];
  if (path) return { socket: { path }, authority: "localhost" };

  const [, ipv6, name, port] = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d+)$/i.exec(address) ?? [];
  const host = ipv6 ?? name;
  if (!host || Number(port) < 1 || Number(port) > 65535) {
    throw new TypeError(`"${address}" is not an address; write HOST:PORT or unix:PATH`);
  }
  return { socket: { host, port: Number(port) }, authority: address };
}

function secureContext(options: ConnectOptions): SecureContext | undefined {
  const ca = readPem("caCertificate", options.caCertificate ?? environment("CA_CERTIFICATE"));
  const cert = readPem("certificate", options.certificate ?? environment("CERTIFICATE"));
  const key = readPem("key", options.key ?? environment("KEY"));
  if (!cert !== !key) {
    throw new TypeError("mutual TLS needs both a certificate and its key; give both or neither");
  }
  const wanted = options.tls || ca || cert || options.serverName;
  return wanted ? createSecureContext({ ca, cert, key }) : undefined;
}

function readPem(option: string, given: string | Uint8Array | undefined): Buffer | undefined {
  if (given === undefined) return undefined;
  // Reading it as a path would put the key into an error message.
  if (typeof given === "string" && given.includes("-----BEGIN")) {
    throw new TypeError(`${option} takes text as a path; wrap PEM in Buffer.from`);
  }
  const pem = typeof given === "string" ? readFileSync(given) : Buffer.from(given);
  if (!pem.includes("-----BEGIN")) {
    throw new TypeError(`${option} is not PEM; convert it with openssl`);
  }
  return pem;
}

function environment(name: string): string | undefined {
  return process.env[`CHARMLINE_${name}`] || undefined;
}
