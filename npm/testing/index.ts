export { type ChartOptions, type ChartSeries, type ChartStep, chart } from "../chart/chart.ts";
export { type MemoryCheckpoint, memoryCheckpoint } from "./checkpoint.ts";
export { type FakeClock, type FakeClockOptions, fakeClock, type RunOptions } from "./clock.ts";
export type { DialectName } from "./dialects.ts";
export type { VendorLimit } from "./limits.ts";
export { type ProbeOptions, type ProbeReport, probe } from "./probe.ts";
export { type RetryCase, type RetryReview, reviewRetry } from "./review.ts";
export type {
  BodyFault,
  Endpoint,
  Fault,
  FaultAnswer,
  MockVendor,
  VendorOptions,
  VendorOutage,
  VendorRequest,
  VendorServer,
} from "./types.ts";
export { mockVendor } from "./vendor.ts";
