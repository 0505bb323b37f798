// Questions about a node that need no knowledge of the rest of the file.

import type { FunctionNode, Node } from "./tree.ts";

/** The expression without what leaves its value alone: casts, `?.`, and a compiler's `(0, f)`. */
export function bare(node: Node): Node {
  for (let inner = wrapped(node); inner; inner = wrapped(node)) node = inner;
  return node;
}

/** The expression with all that `bare` would take off. */
export function outermost(node: Node): Node {
  while (node.parent && wrapped(node.parent) === node) node = node.parent;
  return node;
}

export function isFunction(node: Node): node is FunctionNode {
  return (
    node.type === "ArrowFunctionExpression" ||
    node.type === "FunctionExpression" ||
    node.type === "FunctionDeclaration"
  );
}

/** The function whose body has the node, or else the program. */
export function ownerOf(node: Node): Node {
  do node = node.parent;
  while (node.parent && !isFunction(node));
  return node;
}

export function contains(outer: { range: number[] }, inner: { range: number[] }): boolean {
  return outer.range[0]! <= inner.range[0]! && inner.range[1]! <= outer.range[1]!;
}

/** The last name in `a`, `a.b` or `a["b"]`, or a property's key. Empty if there is none. */
export function nameOf(node: Node): string {
  node = bare(node);
  if (node.type === "Identifier") return node.name;
  if (node.type === "PrivateIdentifier") return `#${node.name}`;
  if (node.type === "Literal") return typeof node.value === "string" ? node.value : "";
  const key = node.type === "MemberExpression" ? node.property : "key" in node && node.key;
  const isComputed = "computed" in node && node.computed;
  return key && (!isComputed || key.type === "Literal") ? nameOf(key) : "";
}

export interface MethodCall {
  receiver: Node;
  method: string;
  args: Node[];
}

export function asMethodCall(node: Node): MethodCall | undefined {
  if (node.type !== "CallExpression") return undefined;
  const callee = bare(node.callee);
  if (callee.type !== "MemberExpression") return undefined;
  return { receiver: callee.object, method: nameOf(callee), args: node.arguments };
}

/** The `node.name` that the node begins, if it does. */
export function memberOn(node: Node): Node | undefined {
  const whole = outermost(node);
  const { parent } = whole;
  return parent.type === "MemberExpression" && parent.object === whole ? parent : undefined;
}

/** The call of the node, if it is called. */
export function callOf(node: Node): (Node & { type: "CallExpression" }) | undefined {
  const whole = outermost(node);
  const { parent } = whole;
  return parent.type === "CallExpression" && parent.callee === whole ? parent : undefined;
}

/** The two values that `a ? b : c` or `b ?? c` may have. */
export function branchesOf(node: Node): Node[] | undefined {
  if (node.type === "ConditionalExpression") return [node.consequent, node.alternate];
  return node.type === "LogicalExpression" ? [node.left, node.right] : undefined;
}

/** What a function gives at its end. */
export function resultOf({ body }: FunctionNode): Node | undefined {
  if (body.type !== "BlockStatement") return body;
  const last = body.body.at(-1);
  return last?.type === "ReturnStatement" ? (last.argument ?? undefined) : undefined;
}

const ITERATING = /^(map|flatMap|forEach|reduce)$/;

/** The list that a callback is run over, as in `list.forEach(callback)`. */
export function listOfCallback(callback: Node): Node | undefined {
  const call = isFunction(callback) ? asMethodCall(callback.parent) : undefined;
  return call?.args[0] === callback && ITERATING.test(call.method) ? call.receiver : undefined;
}

/** The loops and `forEach` callbacks around a node, from the inside out, as far as its function. */
export function loopsAround(node: Node): Node[] {
  const loops: Node[] = [];
  for (let inner = node, outer = node.parent; outer; inner = outer, outer = outer.parent) {
    if (isFunction(outer)) {
      if (!listOfCallback(outer)) break;
      loops.push(outer);
    } else if (/^(For|While|DoWhile)/.test(outer.type) && "body" in outer && outer.body === inner) {
      loops.push(outer);
    }
  }
  return loops;
}

function wrapped(node: Node): Node | undefined {
  switch (node.type) {
    case "ChainExpression":
    case "TSAsExpression":
    case "TSNonNullExpression":
    case "TSSatisfiesExpression":
    case "TSTypeAssertion":
      return node.expression;
    case "SequenceExpression":
      return node.expressions.at(-1);
    default:
      return undefined;
  }
}
