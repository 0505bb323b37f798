import assert from "node:assert/strict";
import { sleep } from "./scenario.mjs";

/** A user's checkpoint, with columns for a value and a stamp, whose every call takes `latency`. */
export function table(latency = 0) {
  const rows = new Map();
  const later = (action) => (latency ? sleep(latency).then(action) : action());
  function open() {
    let [isOpen, isReading] = [true, false];
    return {
      read(key) {
        assert.ok(!isReading, "reads come one at a time");
        isReading = true;
        return later(() => {
          isReading = false;
          return rows.get(key);
        });
      },
      write: (record) =>
        later(() => {
          assert.ok(isOpen, "no write outlasts the close");
          if ("value" in record) rows.set(record.key, { value: record.value, stamp: record.stamp });
        }),
      close: () => void (isOpen = false),
    };
  }
  return { open, rows };
}
