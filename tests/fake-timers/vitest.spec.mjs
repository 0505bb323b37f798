import { afterEach, beforeEach, test, vi } from "vitest";
import promises from "./promises.cjs";

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test.each(promises)("%s", (_name, check) => check((ms) => vi.advanceTimersByTimeAsync(ms)));
