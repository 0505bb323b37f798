// On Cloudflare Workers a request may not touch another's I/O, and its timers and `finally` blocks
// die with it. So each request that uses a shared limiter keeps its own timer, carries out its own
// commands, and holds a lease that it renews for as long as it lives.

import { Ids } from "../engine/ids.ts";
import { heartbeat } from "../engine/queries.ts";
import { type Context, currentContext, within } from "./context.ts";
import type { Host, Stepper } from "./ports.ts";

export function isWorkers(): boolean {
  return globalThis.navigator?.userAgent === "Cloudflare-Workers";
}

/** How often a request looks for its mail, where no other request can wake it. */
const POLL = 10;

/**
 * From the compatibility date 2024-10-14, a promise resumes in the request that made it, whoever
 * resolves it. Before that it carries on in the resolver's, and its own is cancelled as hung.
 */
function canWakeOthers(): boolean {
  const { Cloudflare } = globalThis as {
    Cloudflare?: { compatibilityFlags?: Record<string, boolean> };
  };
  return Cloudflare?.compatibilityFlags?.handle_cross_request_promise_resolution !== false;
}

export class WorkersHost implements Host {
  readonly isRemote = true;
  readonly driver: Stepper;
  readonly visits = new Ids<Visit>();
  readonly canWake = canWakeOthers();
  readonly heartbeat = this.canWake ? heartbeat() : POLL;
  due = Infinity;
  /** The visit whose request is running now, for as long as that is certain. */
  private current: Visit | undefined = undefined;
  /** The one most likely to be alive. If it is not, another's heartbeat stands in. */
  private latest: Visit | undefined = undefined;

  constructor(driver: Stepper) {
    this.driver = driver;
  }

  context(): Context {
    return new VisitContext(this.current ?? this.enter(new Visit(this)));
  }

  /** Submissions of one turn share a visit, and so a timer: a request may hold only so many. */
  enter(visit: Visit): Visit {
    if (!this.current) void Promise.resolve().then(() => (this.current = undefined));
    return (this.current = this.latest = visit);
  }

  wakeAt(due: number): void {
    const isSooner = due < this.due;
    this.due = due;
    if (isSooner) this.latest?.wake();
  }

  retain(context: Context): void {
    (context as VisitContext).visit.retain();
  }

  release(context: Context): void {
    (context as VisitContext).visit.release();
  }

  lapse(lease: number): (context: Context | undefined) => boolean {
    const visit = this.visits.values[lease]!;
    visit.lapse();
    if (this.latest === visit) this.latest = undefined;
    return (context) => (context as VisitContext | undefined)?.visit === visit;
  }
}

class VisitContext implements Context {
  readonly visit: Visit;
  private readonly inner = currentContext();

  constructor(visit: Visit) {
    this.visit = visit;
  }

  runInAsyncScope<This, Argument>(
    action: (this: This, argument: Argument) => unknown,
    self: This,
    argument?: Argument,
  ): undefined {
    this.visit.send(() => within(this.inner, () => action.call(self, argument!), self));
  }
}

/** One request's stay with a limiter. */
class Visit {
  private readonly host: WorkersHost;
  private mail: (() => void)[] = [];
  private members = 0;
  private lease = -1;
  private isServing = false;
  private alarm: (() => void) | undefined = undefined;

  constructor(host: WorkersHost) {
    this.host = host;
  }

  /** Called only from the visit's own request, which is where the loop then lives. */
  retain(): void {
    this.members++;
    if (!this.isServing) void this.serve();
  }

  release(): void {
    if (--this.members === 0) this.wake();
  }

  send(action: () => void): void {
    this.mail.push(action);
    this.wake();
  }

  wake(): void {
    this.alarm?.();
    this.alarm = undefined;
  }

  /** Waking a dead request makes the runtime log a warning. A live one has its own timer. */
  lapse(): void {
    this.alarm = undefined;
    this.endLease();
  }

  private endLease(): void {
    if (this.lease < 0) return;
    this.host.visits.remove(this.lease);
    this.host.driver.events().endLease(this.lease);
    this.lease = -1;
  }

  private async serve(): Promise<void> {
    const { host } = this;
    const { driver } = host;
    this.isServing = true;
    host.enter(this);
    while (this.members > 0 || this.mail.length > 0) {
      if (this.lease < 0) this.lease = host.visits.add(this);
      driver.events().renew(this.lease);
      // The step that this schedules runs first, and says when the next is due.
      await undefined;
      if (this.mail.length === 0 && this.members > 0) await this.sleep();
      host.enter(this);
      for (const action of this.mail.splice(0)) action();
    }
    this.endLease();
    this.isServing = false;
  }

  private async sleep(): Promise<void> {
    const { due, heartbeat, driver, canWake } = this.host;
    const delay = Math.max(1, Math.min(heartbeat, Math.ceil(due - driver.clock.now)));
    let timer: ReturnType<typeof setTimeout> | undefined;
    await new Promise<void>((resolve) => {
      if (canWake) this.alarm = resolve;
      timer = setTimeout(resolve, delay);
    });
    clearTimeout(timer);
  }
}
