const promises = require("./promises.cjs");

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

test.each(promises)("%s", (_name, check) => check((ms) => jest.advanceTimersByTimeAsync(ms)));
