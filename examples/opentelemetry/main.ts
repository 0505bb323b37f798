// Runs a batch that meets a rate limit, a 503 and a 404, and prints the metrics that OpenTelemetry
// gathered. In production, give the reader an OTLP exporter instead.
import {
  AggregationTemporality,
  InMemoryMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from "@opentelemetry/sdk-metrics";
import { createLimiter, mapSettled } from "paceline";
import { mockVendor } from "paceline/testing";
import { instrument } from "./instrument.ts";

const exporter = new InMemoryMetricExporter(AggregationTemporality.CUMULATIVE);
const provider = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter })] });

const vendor = mockVendor({
  latency: 20,
  limits: [{ requests: 20 }],
  dialect: "openai",
  faults: [503, 404],
});
const limiter = createLimiter({ concurrency: 4, fetch: vendor.fetch });
instrument(limiter, provider.getMeter("paceline"));

const ids = Array.from({ length: 60 }, (_, id) => id);
await mapSettled(ids, limiter, (id, _index, call) => call.fetch(`${vendor.url}/items/${id}`));
await provider.forceFlush();

for (const { descriptor, dataPoints } of exporter.getMetrics().at(-1)!.scopeMetrics[0]!.metrics) {
  for (const { attributes, value } of dataPoints) {
    const labels = Object.entries(attributes).map(([name, label]) => `${name}=${label}`);
    const figure = typeof value === "number" ? value : `count=${value.count} sum=${value.sum}`;
    console.log(descriptor.name, labels.join(" "), figure);
  }
}
await provider.shutdown();
