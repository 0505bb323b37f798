// The rule `no-unbounded-fanout`: it gathers a file's calls, and wires the analysis together.

import { Fanouts } from "./fanouts.ts";
import { Imports } from "./imports.ts";
import { Lengths } from "./lengths.ts";
import { Network } from "./network.ts";
import { Origins } from "./origins.ts";
import { Rewriter, SUGGESTED_CAP } from "./rewrite.ts";
import { asMethodCall, bare, nameOf } from "./syntax.ts";
import type { Call, Edit, Node, NodeOf, SourceCode } from "./tree.ts";
import { Values } from "./values.ts";

interface Context {
  filename: string;
  sourceCode: SourceCode;
  report(problem: {
    node: Node;
    messageId: string;
    data: Record<string, string>;
    suggest: { messageId: string; data: Record<string, string>; fix(): Edit[] }[];
  }): void;
}

type Assignment = NodeOf<"AssignmentExpression">;

/** A longer callee is a chain with arguments, which would swamp the message. */
const MAX_SHOWN = 60;

export const meta = {
  type: "problem" as const,
  docs: {
    description: "Disallow starting a request for every item of a list of unknown length",
    url: "https://www.npmjs.com/package/paceline#lint",
  },
  hasSuggestions: true,
  schema: [],
  messages: {
    unbounded:
      "This starts `{{request}}` for every item at once, and nothing bounds the list. Cap the calls with `mapLimit` or a limiter.",
    rewrite: `Use \`{{name}}\` from paceline, with at most ${SUGGESTED_CAP} calls at a time.`,
  },
};

export function create(context: Context) {
  const calls: Call[] = [];
  const assignments: Assignment[] = [];
  return {
    CallExpression: (node: Call) => void calls.push(node),
    NewExpression: (node: Call) => void calls.push(node),
    AssignmentExpression: (node: Assignment) => void assignments.push(node),
    "Program:exit": () => check(context, calls, assignments),
  };
}

function check(context: Context, calls: Call[], assignments: Assignment[]): void {
  const candidates = calls.filter((call) => /^(all|allSettled|any)$/.test(nameOf(call.callee)));
  if (candidates.length === 0) return;
  const source = context.sourceCode;
  const values = new Values(source, assignments);
  const origins = new Origins(values);
  if (limitsGlobalFetch(values, origins, calls, assignments)) return;
  const network = new Network(values, origins, calls);
  const fanouts = new Fanouts(values, network, new Lengths(values), calls);
  let rewriter: Rewriter | undefined;

  for (const call of candidates) {
    const { receiver, args = [] } = asMethodCall(call) ?? {};
    if (!receiver || !args[0] || !values.isGlobal(receiver, "Promise")) continue;
    const request = fanouts.requestIn(args[0]);
    if (!request) continue;
    rewriter ??= new Rewriter(
      source,
      values,
      fanouts,
      new Imports(source, values, context.filename),
    );
    const rewrite = rewriter.rewrite(call);
    const text = source.getText(bare(request)).replace(/\s*\n\s*/g, "");
    context.report({
      node: call.callee,
      messageId: "unbounded",
      data: { request: text.length > MAX_SHOWN ? `…${text.slice(-MAX_SHOWN)}` : text },
      suggest: rewrite
        ? [{ messageId: "rewrite", data: { name: rewrite.name }, fix: () => rewrite.edits }]
        : [],
    });
  }
}

/** Most clients send through the global `fetch`, so a limiter in its place covers them too. */
function limitsGlobalFetch(
  values: Values,
  origins: Origins,
  calls: Call[],
  assignments: Assignment[],
): boolean {
  return (
    calls.some(({ callee }) => nameOf(callee) === "install" && origins.of(callee).isLimited) ||
    assignments.some(
      ({ left, right }) => values.isGlobal(left, "fetch") && origins.of(right).isLimited,
    )
  );
}
