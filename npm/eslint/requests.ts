// Whether one call, of something that this file does not define, is a request.

import {
  CLIENT_FILE,
  CLIENT_NAME,
  clientOf,
  LOCAL_NAME,
  LOCAL_STEP,
  NOT_REQUESTS,
  REQUEST_CALLS,
  REQUEST_VERB,
} from "./known.ts";
import type { Origin } from "./origins.ts";
import {
  asMethodCall,
  branchesOf,
  isFunction,
  listOfCallback,
  memberOn,
  nameOf,
  outermost,
  ownerOf,
} from "./syntax.ts";
import type { Node } from "./tree.ts";
import type { Values } from "./values.ts";

/** What is done with a call's result. Without types, it is the only sign that this is a promise. */
export type Use = "awaited" | "passed on" | "other";

export function isRequest({ root, from, names: all, isLimited }: Origin, use: Use): boolean {
  if (isLimited || root === "local") return false;
  const names =
    /^(call|apply|bind)$/.test(all.at(-1) ?? "") && all.length > 1 ? all.slice(0, -1) : all;
  const method = names.at(-1) ?? "default";
  const path = names.join(".");
  if (root === "global" && /^((globalThis|window|self|global)\.)?fetch$/.test(path)) return true;
  if (NOT_REQUESTS.test(method) || LOCAL_STEP.test(path)) return false;

  const isPromise = use === "awaited" || (use === "passed on" && REQUEST_VERB.test(method));
  const client = clientOf(from);
  if (client?.calls) {
    // An instance of an HTTP client can be called as the client itself can.
    const isInstance = use !== "other" && /^(create|extend)$/.test(method);
    if (client.calls.test(isInstance ? "default" : method)) return true;
  } else if (client) return isPromise || (use === "passed on" && names.length > 2);

  if (use === "other" || from?.startsWith("node:")) return false;
  if (names.some((name) => LOCAL_NAME.test(name))) return false;
  if (REQUEST_CALLS.some((pattern) => pattern.test(path))) {
    // One call for each model or agent is as many as the program has set up.
    return root !== "item" || names.length > 2;
  }
  if (!isPromise || root === "item") return false;
  return CLIENT_FILE.test(from ?? "") || names.slice(0, -1).some((name) => CLIENT_NAME.test(name));
}

/** With `values`, a result that is kept in a variable is followed to where that is read. */
export function useOf(call: Node, values?: Values): Use {
  let node = outermost(call);
  while (branchesOf(node.parent)?.includes(node)) node = outermost(node.parent);
  const { parent } = node;
  const member = memberOn(node);
  if (member)
    return /^(then|catch|finally|promise|json)$/.test(nameOf(member)) ? "awaited" : "other";
  switch (parent.type) {
    case "AwaitExpression":
      return "awaited";
    case "ForOfStatement":
      return "await" in parent && parent.await ? "awaited" : "other";
    case "ReturnStatement":
      return givesPromise(ownerOf(parent)) ? "awaited" : "passed on";
    case "ArrayExpression":
    case "AssignmentExpression":
      return "passed on";
    case "VariableDeclarator": {
      if (!values || parent.id.type !== "Identifier") return "other";
      const reads = values.declaredBy(parent)?.references.filter((use) => !use.isWrite()) ?? [];
      const uses = reads.map(({ identifier }) => useOf(identifier));
      if (uses.includes("awaited")) return "awaited";
      return uses.includes("passed on") ? "passed on" : "other";
    }
    case "CallExpression":
      return /^(push|add|set)$|timeout/i.test(nameOf(parent.callee)) ? "passed on" : "other";
    default:
      if (!isFunction(parent)) return "other";
      return givesPromise(parent) ? "awaited" : "passed on";
  }
}

/** It is `async`, says so in its type, or is the callback in `Promise.all(list.map(callback))`. */
function givesPromise(owner: Node): boolean {
  if (!isFunction(owner)) return false;
  const type =
    owner.returnType?.type === "TSTypeAnnotation" ? owner.returnType.typeAnnotation : owner;
  if (owner.async || (type.type === "TSTypeReference" && nameOf(type.typeName) === "Promise"))
    return true;
  const outer = listOfCallback(owner) && asMethodCall(outermost(owner.parent).parent);
  return outer !== undefined && nameOf(outer.receiver) === "Promise";
}
