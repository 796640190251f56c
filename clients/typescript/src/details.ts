// Reads the few google.rpc fields that the service sends. The stubs do not include those types.

import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import type { ConnectError } from "@connectrpc/connect";

const ERROR_INFO = { reason: 1, metadata: 3 };
const MAP_ENTRY = { key: 1, value: 2 };
const BAD_REQUEST = { fieldViolations: 1 };
const FIELD_VIOLATION = { field: 1 };

export interface StatusDetails {
  reason?: string;
  metadata?: Record<string, string>;
  field?: string;
}

export function readDetails(status: ConnectError): StatusDetails {
  const info = findDetail(status, "google.rpc.ErrorInfo");
  const badRequest = findDetail(status, "google.rpc.BadRequest");
  const violation = badRequest && occurrences(badRequest, BAD_REQUEST.fieldViolations)[0];
  return {
    reason: info && text(info, ERROR_INFO.reason),
    metadata: info && Object.fromEntries(occurrences(info, ERROR_INFO.metadata).map(mapEntry)),
    field: violation && text(violation, FIELD_VIOLATION.field),
  };
}

function findDetail(status: ConnectError, type: string): Uint8Array | undefined {
  for (const detail of status.details) {
    if ("type" in detail && detail.type === type) return detail.value;
  }
  return undefined;
}

function mapEntry(entry: Uint8Array): [string, string] {
  return [text(entry, MAP_ENTRY.key), text(entry, MAP_ENTRY.value)];
}

function text(message: Uint8Array, field: number): string {
  return new TextDecoder().decode(occurrences(message, field).at(-1));
}

function occurrences(message: Uint8Array, field: number): Uint8Array[] {
  const found = [];
  const reader = new BinaryReader(message);
  while (reader.pos < reader.len) {
    const [number, wireType] = reader.tag();
    if (number === field && wireType === WireType.LengthDelimited) found.push(reader.bytes());
    else reader.skip(wireType, number);
  }
  return found;
}
