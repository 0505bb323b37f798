import { backend } from "paceline";
import { type DialectName, mockVendor } from "paceline/testing";
import { type Axes, chartOf } from "./chart.ts";
import { type Batch, withPaceline, withPromiseAll } from "./clients.ts";

interface Settings {
  items: number;
  rate: number;
  cap: number;
  dialect: DialectName;
}

/** Drawing shares a thread with the race, and any faster would slow it on a weak machine. */
const FRAME_MS = 60;

const form = document.querySelector("form")!;
const template = document.querySelector("template")!;
for (const section of document.querySelectorAll("section")) {
  section.append(template.content.cloneNode(true));
}

let current: AbortController | undefined;
form.addEventListener("submit", (event) => {
  event.preventDefault();
  race();
});
// Loads the core before the clock starts, so that the first race is like the rest.
backend();
race();

function race(): void {
  current?.abort();
  current = new AbortController();
  const { signal } = current;
  const fields = new FormData(form);
  const settings: Settings = {
    items: Number(fields.get("items")),
    rate: Number(fields.get("rate")),
    cap: Number(fields.get("cap")),
    dialect: fields.get("dialect") as DialectName,
  };
  const origin = performance.now();
  const lanes = [
    startLane("#all", withPromiseAll, settings, signal),
    startLane("#paceline", withPaceline, settings, signal),
  ];

  setTimeout(function frame() {
    if (signal.aborted) return;
    const span = Math.max((1000 * settings.items) / settings.rate, performance.now() - origin);
    const running = lanes.map((draw) => draw({ origin, span, calls: settings.items }));
    if (running.includes(true)) setTimeout(frame, FRAME_MS);
  });
}

/** Starts one side against a vendor of its own. The function returned draws it, true until done. */
function startLane(
  selector: string,
  client: (batch: Batch) => Promise<void>,
  { items, rate, cap, dialect }: Settings,
  signal: AbortSignal,
): (axes: Axes) => boolean {
  const section = document.querySelector(selector)!;
  const vendor = mockVendor({
    latency: () => 150 + 100 * Math.random(),
    limits: [{ requests: rate }],
    dialect,
  });
  const ids = Array.from({ length: items }, (_, id) => id);
  const cells = ids.map(() => document.createElement("i"));
  section.querySelector(".items")!.replaceChildren(...cells);
  section.ariaBusy = "true";

  let endedAt: number | undefined;
  const onAnswer = (id: number, delivered: boolean) => {
    cells[id]!.className = delivered ? "delivered" : "lost";
  };
  client({ ids, cap, vendor, signal, onAnswer })
    .catch((error) => signal.aborted || reportError(error))
    .finally(() => {
      endedAt = performance.now();
    });

  return (axes) => {
    const now = endedAt ?? performance.now();
    const marked = (name: string) => cells.filter(({ className }) => className === name).length;
    const figures = {
      delivered: marked("delivered"),
      lost: marked("lost"),
      refused: vendor.count(429),
      peak: vendor.peak,
      time: `${((now - axes.origin) / 1000).toFixed(1)} s`,
    };
    for (const [name, figure] of Object.entries(figures)) {
      const element = section.querySelector(`[data-figure=${name}]`)!;
      element.textContent = String(figure);
      element.classList.toggle("zero", figure === 0);
    }
    section.querySelector(".chart")!.innerHTML = chartOf(vendor.requests, axes, now);
    section.ariaBusy = String(endedAt === undefined);
    return endedAt === undefined;
  };
}
