// Builds requests from native values.

import {
  create,
  type DescField,
  type DescMessage,
  isMessage,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";
import { timestampFromDate } from "@bufbuild/protobuf/wkt";

import { toDuration, toStruct, type Values } from "./values.js";

type Fields = Readonly<Record<string, unknown>>;

/** Takes each of the request's fields from `given`, and ignores whatever else that holds. */
export function toRequest<Schema extends DescMessage>(
  schema: Schema,
  given: object,
): MessageShape<Schema> {
  const init: Record<string, unknown> = {};
  for (const field of schema.fields) {
    const value = valueFor(field, given as Fields);
    if (value === undefined) continue;
    if (field.oneof) init[field.oneof.localName] = { case: field.localName, value };
    else init[field.localName] = value;
  }
  return create(schema, init as MessageInitShape<Schema>);
}

function valueFor(field: DescField, given: Fields): unknown {
  // An operation's options are given beside the request's own fields.
  if (field.message?.name === "OperationOptions") return toRequest(field.message, given);
  const value = given[field.localName + (field.message?.name === "Duration" ? "Ms" : "")];
  if (value === undefined) return undefined;
  switch (field.fieldKind) {
    case "list":
      if (!Array.isArray(value))
        throw new TypeError(`${field.localName} is one value; give an array`);
      return value.map((item) => convert(field, item));
    case "map": {
      const entries = Object.entries(value as Fields);
      return Object.fromEntries(entries.map(([key, item]) => [key, convert(field, item)]));
    }
    default:
      return convert(field, value);
  }
}

function convert({ message }: DescField, value: unknown): unknown {
  switch (message?.name) {
    case "Struct":
      return toStruct(value as Values);
    case "Duration":
      return toDuration(value as number);
    case "Timestamp":
      return timestampFromDate(value as Date);
    case "WaitOptions":
    case "ApplicationParameters":
      return isMessage(value, message) ? value : toRequest(message, value as Fields);
    default:
      return value;
  }
}
