import type { JsonObject, JsonValue } from "@bufbuild/protobuf";
import { type Duration, durationFromMs } from "@bufbuild/protobuf/wkt";

export type Value = null | boolean | number | bigint | string | readonly Value[] | Values;

export interface Values {
  readonly [key: string]: Value | undefined;
}

/**
 * Converts values for a `google.protobuf.Struct` field, which the stubs show as a plain object.
 * A bigint that a double cannot hold becomes text, and `undefined` leaves its key out.
 */
export function toStruct(values: Values): JsonObject {
  return convertObject(values, "");
}

/** Converts milliseconds for a `google.protobuf.Duration` field. */
export function toDuration(milliseconds: number): Duration {
  if (!Number.isFinite(milliseconds) || milliseconds < 0) {
    throw new RangeError(`${milliseconds} is not a duration; give zero or more milliseconds`);
  }
  return durationFromMs(Math.ceil(milliseconds));
}

function convertObject(values: object, prefix: string): JsonObject {
  if (!isPlain(values)) {
    throw new TypeError("values must be given as a plain object; try Object.fromEntries");
  }
  const present = Object.entries(values).filter(([, value]) => value !== undefined);
  return Object.fromEntries(present.map(([key, value]) => [key, convert(value, prefix + key)]));
}

// Errors name the key and never the value, which may be secret.
function convert(value: unknown, path: string): JsonValue {
  switch (typeof value) {
    case "boolean":
    case "string":
      return value;
    case "bigint":
      return Number.isSafeInteger(Number(value)) ? Number(value) : value.toString();
    case "number":
      if (Number.isFinite(value)) return value;
      throw new RangeError(`${path} is not a finite number; give one, or leave it out`);
    case "object":
      if (value === null) return null;
      if (Array.isArray(value)) {
        return Array.from(value, (item, index) => convert(item, `${path}[${index}]`));
      }
      if (isPlain(value)) return convertObject(value, `${path}.`);
  }
  throw new TypeError(
    `${path} cannot be sent; give text, a number, a boolean, null, an array or a plain object`,
  );
}

function isPlain(value: object): boolean {
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}
