import { internalError } from "../api/errors.ts";
import {
  type CommandHandler,
  dispatchCommand,
  type EventWriter,
  HEAD,
  OpWriter,
  readStepReply,
  type StepReply,
} from "../generated/wire.ts";
import { type Binding, binding } from "./binding.ts";
import { Reader, type Writer } from "./words.ts";

/** Write one operation to this, and then call `cross`. */
export const op = /* @__PURE__ */ new OpWriter();
const reply = /* @__PURE__ */ new Reader();
const commands = /* @__PURE__ */ new Reader();

/** Gives the reply. If the core panics, it throws `INTERNAL` and leaves the core fit for use. */
export function cross(): Reader {
  const { words, length } = op;
  op.length = 0;
  const core = binding();
  try {
    sendTexts(core, op);
    const shared = core.words();
    for (let at = 0; at < length; at++) shared[at] = words[at]!;
    core.exchange();
  } catch (cause) {
    throw internalError(cause);
  }
  reply.words = core.words();
  reply.at = 0;
  return reply;
}

/** Forgets what a crossing that failed has left in the core. */
export function recover(): void {
  op.length = 0;
  op.texts = undefined;
  op.recover();
  cross();
}

/** Runs a limiter on `events`, which it empties. The commands are then for `dispatch`. */
export function step(limiter: number, now: number, events: EventWriter): StepReply {
  const core = binding();
  const { words, length } = events;
  sendTexts(core, events);
  let shared = core.words();
  let at = HEAD;
  for (let next = 0; next < length; next++) {
    if (at === shared.length) {
      op.prepend(at - HEAD);
      shared = cross().words;
      at = HEAD;
    }
    shared[at++] = words[next]!;
  }
  if (length > shared.length) events.words = [];
  events.length = 0;
  op.step(limiter, now, at - HEAD);
  return readStepReply(cross());
}

/** Never call it from a handler: the commands of a second step would overwrite those of the first. */
export function dispatch(limiter: number, first: StepReply, handler: CommandHandler): void {
  const core = binding();
  for (let { words, hasMore } = first; ; { words, hasMore } = readStepReply(cross())) {
    for (commands.at = HEAD; commands.at < HEAD + words; ) {
      // A handler may have asked the core something, and so grown its memory.
      commands.words = core.words();
      dispatchCommand(commands, handler);
    }
    if (!hasMore) return;
    op.continue(limiter);
  }
}

function sendTexts(core: Binding, writer: Writer): void {
  const { texts } = writer;
  writer.texts = undefined;
  if (texts) for (const text of texts) core.pushText(text);
}
