import assert from "node:assert/strict";
import { test } from "node:test";

import { fromDuration, toDuration, toStruct } from "charmline";

test("toStruct converts native values", () => {
  const values = { small: 3n, large: -(2n ** 60n), absent: undefined, list: [null, { half: 0.5 }] };
  assert.deepEqual(toStruct(values), {
    small: 3,
    large: "-1152921504606846976",
    list: [null, { half: 0.5 }],
  });
});

test("toStruct names what it cannot send", () => {
  assert.throws(() => toStruct({ limits: [{ ratio: NaN }] }), /limits\[0\]\.ratio is not a finite/);
  assert.throws(() => toStruct({ when: new Date() }), /when cannot be sent/);
  assert.throws(() => toStruct(new Map()), /plain object/);
});

test("durations are milliseconds", () => {
  const duration = toDuration(1500);
  assert.deepEqual([duration.seconds, duration.nanos], [1n, 500_000_000]);
  assert.equal(fromDuration(duration), 1500);
  assert.throws(() => toDuration(-1), RangeError);
});
