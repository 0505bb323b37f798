import { execFileSync } from "node:child_process";

/** What `program` prints, in a process of its own. `before` runs ahead of importing paceline. */
export function inProcess(before, program) {
  const script = `${before}
    const { backend, classify, createLimiter, mapLimit, mapSettled } = await import("paceline");
    const { fakeClock, mockVendor } = await import("paceline/testing");
    ${program}`;
  const options = { encoding: "utf8", timeout: 60_000, cwd: import.meta.dirname, stdio: "pipe" };
  return execFileSync(process.execPath, ["--input-type=module", "-e", script], options).trim();
}

/** As in a browser. */
export const withoutAsyncContext = (program) =>
  inProcess("delete process.getBuiltinModule;", program);
