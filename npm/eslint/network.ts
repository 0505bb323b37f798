// Which expressions and functions reach the network with no limiter in between. The news spreads
// outward from each request and visits a node once, so recursion and long chains cost nothing more.

import { CALL_NAME, GATE_METHOD, STORING_METHOD } from "./known.ts";
import type { Origins } from "./origins.ts";
import { remember } from "./remember.ts";
import { isRequest, useOf } from "./requests.ts";
import { asMethodCall, bare, isFunction, nameOf, ownerOf } from "./syntax.ts";
import type { Call, Node } from "./tree.ts";
import type { Values } from "./values.ts";

export class Network {
  private readonly values: Values;
  private readonly origins: Origins;
  /** For a function, the request that calling it leads to. For an expression, one that it starts. */
  private readonly requests = new Map<Node, Node>();
  private readonly callers = new Map<Node, Call[]>();
  /** Where a function waits for its turn, as at a semaphore. What follows is limited. */
  private readonly gates = new Map<Node, number>();
  /** Functions that put a function which they are given under a limiter. */
  private readonly wrappers = new Set<Node>();

  constructor(values: Values, origins: Origins, calls: Call[]) {
    this.values = values;
    this.origins = origins;
    for (const call of calls) this.noteLimits(call);
    for (const call of calls) this.link(call);
    this.spread();
  }

  /** The callee of a request that the expression starts and does not wait for. */
  startedBy(expression: Node): Node | undefined {
    const value = this.values.resolve(expression);
    return isFunction(value) ? undefined : this.requests.get(value);
  }

  /** The callee of a request that calling the expression leads to. */
  reachedBy(callback: Node): Node | undefined {
    const target = this.functionOf(callback);
    if (target) return this.requests.get(target);
    return isRequest(this.origins.of(callback), "awaited") ? callback : undefined;
  }

  /** The function of this file that an expression is, through `bind` and wrappers such as `memoize`. */
  private readonly functionOf: (node: Node) => Node | undefined = remember(
    undefined,
    (node: Node) => {
      const value = this.values.resolve(node);
      if (isFunction(value)) return value;
      if (value.type === "MemberExpression") {
        if (/^(call|apply|bind)$/.test(nameOf(value))) return this.functionOf(value.object);
        // A method that the constructor binds has two values.
        return this.values.memberOf(value)?.values.find(isFunction);
      }
      if (value.type !== "CallExpression" || this.isLimiter(value)) return undefined;
      if (nameOf(value.callee) === "bind") return this.functionOf(value.callee);
      const isWrapper = /retr|memo|cache|trace|wrap|^with|useCallback/i.test(nameOf(value.callee));
      return isWrapper ? value.arguments.map(this.functionOf).find(Boolean) : undefined;
    },
  );

  private isLimiter(call: Call): boolean {
    const { isLimited, names } = this.origins.of(call.callee);
    // `limiter.with` only sets options, and what follows a limited call has left its slot.
    if (isLimited) return !/^(with|then|catch|finally)$/.test(names.at(-1) ?? "");
    if (CALL_NAME.test(names.slice(-2).join("."))) return true;
    return this.wrappers.has(this.values.resolve(call.callee)) || this.origins.isGivenLimiter(call);
  }

  private noteLimits(call: Call): void {
    const isLimiter = this.isLimiter(call);
    const hasFunction = call.arguments.some((argument) =>
      isFunction(this.values.resolve(argument)),
    );
    const isTurn = isLimiter && !hasFunction && call.parent.parent?.type === "ExpressionStatement";
    const isWait = isTurn && !/^(fetch|run|map\w*)$/.test(nameOf(call.callee));
    const isGate = useOf(call) === "awaited" && (isWait || GATE_METHOD.test(nameOf(call.callee)));
    const owner = isGate || isLimiter ? ownerOf(call) : undefined;
    if (!owner) return;
    if (isGate && !this.gates.has(owner)) this.gates.set(owner, call.range[0]);
    const isHandedOn = (argument: Node) =>
      isFunction(argument) || this.values.variableOf(argument)?.defs[0]?.node === owner;
    if (isGate || call.arguments.some(isHandedOn)) this.wrappers.add(owner);
  }

  private link(call: Call): void {
    const target = this.functionOf(call.callee);
    // A function of this file is judged by what it does, whatever its name.
    if (target) this.addCaller(target, call);
    if (this.isLimiter(call)) return;
    const isPlainCall = call.type === "CallExpression" && !target;
    if (
      isPlainCall &&
      (isRequest(this.origins.of(call.callee), useOf(call, this.values)) || isCommand(call))
    ) {
      this.requests.set(call, call.callee);
    }
    const name = nameOf(call.callee);
    if (call.type === "NewExpression" ? name !== "Promise" : STORING_METHOD.test(name)) return;
    for (const argument of call.arguments) {
      const callback = this.functionOf(argument);
      if (callback) this.addCaller(callback, call);
      else if (name === "map" && this.reachedBy(argument)) this.requests.set(call, argument);
    }
  }

  private addCaller(target: Node, call: Call): void {
    if (!this.callers.has(target)) this.callers.set(target, []);
    this.callers.get(target)!.push(call);
  }

  private spread(): void {
    const seeds = [...this.requests];
    this.requests.clear();
    const reach = (node: Node, request: Node) => {
      if (this.requests.has(node)) return;
      const gate = "callee" in node ? this.gates.get(ownerOf(node)) : undefined;
      if (gate === undefined || node.range[1] <= gate) this.requests.set(node, request);
    };
    for (const [call, request] of seeds) reach(call, request);
    // A Map's loop visits what is added meanwhile.
    for (const [node, request] of this.requests) {
      const { parent } = node;
      if (isFunction(node)) for (const call of this.callers.get(node) ?? []) reach(call, request);
      // The expression around an `await` has the answer, and no request in flight.
      else if (parent?.type === "AwaitExpression") reach(ownerOf(parent), request);
      else if (parent && parent.type !== "ClassBody") reach(parent, request);
    }
  }
}

/** The AWS SDK's `anything.send(new PutObjectCommand(…))`. */
function isCommand(call: Call): boolean {
  const { method, args } = asMethodCall(call) ?? {};
  const first = method === "send" && args?.[0] ? bare(args[0]) : undefined;
  return first?.type === "NewExpression" && nameOf(first.callee).endsWith("Command");
}
