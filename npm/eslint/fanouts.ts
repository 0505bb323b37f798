// Follows the argument of a `Promise.all` back to where its promises were started.

import { additionsTo } from "./additions.ts";
import type { Lengths } from "./lengths.ts";
import type { Network } from "./network.ts";
import { remember } from "./remember.ts";
import {
  asMethodCall,
  bare,
  branchesOf,
  isFunction,
  loopsAround,
  nameOf,
  resultOf,
} from "./syntax.ts";
import type { Call, Node, Variable } from "./tree.ts";
import type { Values } from "./values.ts";

/** Methods whose result still holds the promises of the list that they are called on. */
const KEEPING = /^(map|flatMap|filter|flat|concat|reverse|values|toArray)$/;

export class Fanouts {
  private readonly values: Values;
  private readonly network: Network;
  private readonly lengths: Lengths;
  /** Loops that stop to let their promises settle, as hand-made chunks and pools do. */
  private readonly draining = new Set<Node>();

  constructor(values: Values, network: Network, lengths: Lengths, calls: Call[]) {
    this.values = values;
    this.network = network;
    this.lengths = lengths;
    for (const call of calls) {
      const { receiver, method = "", args = [] } = asMethodCall(call) ?? {};
      if (!receiver || !values.isGlobal(receiver, "Promise")) continue;
      const isOnCollection = args[0] !== undefined && !isListOfCalls(args[0]);
      if (!/^(all|allSettled|any|race)$/.test(method) || !isOnCollection) continue;
      if (call.parent.type !== "AwaitExpression") continue;
      for (const loop of loopsAround(call)) if (!isFunction(loop)) this.draining.add(loop);
    }
  }

  /** The callee of a request that is started once for each item of a list of unknown length. */
  readonly requestIn: (promises: Node) => Node | undefined = remember(
    undefined,
    (wrapped: Node) => {
      const node = bare(wrapped);
      switch (node.type) {
        case "ArrayExpression":
          return this.firstIn(node.elements.filter((item) => item?.type === "SpreadElement"));
        case "SpreadElement":
          return this.requestIn(node.argument);
        case "CallExpression":
          return this.inCall(node);
        case "Identifier": {
          const variable = this.values.variableOf(node);
          return variable && this.inVariable(variable);
        }
        case "MemberExpression":
          return this.firstIn(this.values.memberOf(node)?.values ?? []);
        default:
          return this.firstIn(branchesOf(node) ?? []);
      }
    },
  );

  private inCall(call: Call): Node | undefined {
    const target = this.values.resolve(call.callee);
    if (isFunction(target)) return this.firstIn([resultOf(target)]);
    const name = nameOf(call.callee);
    const [first, second] = call.arguments;
    const receiver = asMethodCall(call)?.receiver;
    const isFrom = name === "from" && receiver && this.values.isGlobal(receiver, "Array");
    if (isFrom || name === "map" || name === "flatMap") {
      // lodash's `map` takes the list first, as `Array.from` does.
      const isListFirst = isFrom || !receiver || /^(_|lodash)$/.test(nameOf(receiver));
      const [list, callback] = isListFirst ? [first, second] : [receiver, first];
      if (!list) return undefined;
      const request = callback && this.network.reachedBy(callback);
      if (request && !this.lengths.isBounded(list)) return request;
      const nested =
        callback && isFunction(callback) ? this.firstIn([resultOf(callback)]) : undefined;
      return nested ?? this.requestIn(list);
    }
    if (!receiver || !KEEPING.test(name)) return undefined;
    return this.firstIn([receiver, ...call.arguments]);
  }

  private readonly inVariable = remember<Variable, Node | undefined>(undefined, (variable) => {
    for (const { value, loops } of additionsTo(variable)) {
      const repeats = loops.some(
        (loop) => !this.draining.has(loop) && !this.lengths.isBoundedLoop(loop),
      );
      const added = value.type === "SpreadElement" ? value.argument : value;
      const request =
        this.requestIn(added) ?? (repeats ? this.network.startedBy(added) : undefined);
      if (request) return request;
    }
    return this.firstIn(this.values.assignedTo(variable));
  });

  private firstIn(nodes: (Node | null | undefined)[]): Node | undefined {
    for (const node of nodes) {
      const request = node && this.requestIn(node);
      if (request) return request;
    }
    return undefined;
  }
}

/** `[a(), b()]` waits for those two, and for nothing that the loop has collected. */
function isListOfCalls(node: Node): boolean {
  return (
    node.type === "ArrayExpression" && node.elements.every((item) => item?.type !== "SpreadElement")
  );
}
