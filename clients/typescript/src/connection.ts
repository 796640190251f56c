import { setMaxListeners } from "node:events";
import net from "node:net";
import tls from "node:tls";

import { Code, ConnectError, type Interceptor, type Transport } from "@connectrpc/connect";
import { createGrpcTransport, Http2SessionManager } from "@connectrpc/connect-node";

import type { Endpoint } from "./endpoint.js";
import { CharmlineError } from "./error.js";

const DIAL_TIMEOUT_MS = 20_000;
const KEEPALIVE_MS = 30_000;
const UNARY_TIMEOUT_MS = 120_000;

/** One HTTP/2 connection, made on first use and again whenever it breaks. */
export class Connection implements Transport {
  readonly #sessions: Http2SessionManager;
  readonly #transport: Transport;
  readonly #closing = new AbortController();

  constructor(endpoint: Endpoint) {
    const baseUrl = `${endpoint.tls ? "https" : "http"}://${endpoint.authority}`;
    this.#sessions = new Http2SessionManager(
      baseUrl,
      { pingIntervalMs: KEEPALIVE_MS },
      { createConnection: () => dial(endpoint) },
    );
    this.#transport = createGrpcTransport({
      baseUrl,
      sessionManager: this.#sessions,
      interceptors: endpoint.token ? [bearer(endpoint.token)] : [],
    });
    setMaxListeners(0, this.#closing.signal);
  }

  readonly unary: Transport["unary"] = async (method, signal, timeoutMs, ...rest) => {
    this.#closing.signal.throwIfAborted();
    try {
      return await this.#transport.unary(method, signal, timeoutMs ?? UNARY_TIMEOUT_MS, ...rest);
    } catch (error) {
      signal?.throwIfAborted();
      throw CharmlineError.from(error);
    }
  };

  readonly stream: Transport["stream"] = async (...call) => {
    this.#closing.signal.throwIfAborted();
    return this.#transport.stream(...call);
  };

  /** Gives a signal that also aborts when the connection is closed. */
  untilClosed(signal?: AbortSignal): AbortSignal {
    return signal ? AbortSignal.any([signal, this.#closing.signal]) : this.#closing.signal;
  }

  close(): void {
    const message = "the client is closed; connect again";
    this.#closing.abort(new CharmlineError(message, { code: Code.Canceled }));
    this.#sessions.abort();
  }
}

function dial(endpoint: Endpoint): net.Socket {
  const socket = endpoint.tls
    ? dialTls(endpoint.socket, endpoint.tls)
    : net.connect(endpoint.socket);
  const timer = setTimeout(() => {
    const message = `no connection after ${DIAL_TIMEOUT_MS / 1000} s; check the server's address`;
    socket.destroy(new ConnectError(message, Code.Unavailable));
  }, DIAL_TIMEOUT_MS);
  const stopTimer = (): void => clearTimeout(timer);
  return socket
    .once(endpoint.tls ? "secureConnect" : "connect", stopTimer)
    .once("close", stopTimer);
}

function dialTls(
  socket: Endpoint["socket"],
  { context, serverName }: NonNullable<Endpoint["tls"]>,
): tls.TLSSocket {
  return tls.connect({
    ...socket,
    secureContext: context,
    ALPNProtocols: ["h2"],
    // SNI cannot carry an IP address, though a certificate can.
    servername: net.isIP(serverName) ? undefined : serverName,
    checkServerIdentity: (_, certificate) => tls.checkServerIdentity(serverName, certificate),
  });
}

function bearer(token: NonNullable<Endpoint["token"]>): Interceptor {
  return (next) => async (request) => {
    request.header.set("authorization", `Bearer ${await token()}`);
    return next(request);
  };
}
