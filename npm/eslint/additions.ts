// The places where a collection in a variable grows.

import { callOf, contains, loopsAround, memberOn, nameOf } from "./syntax.ts";
import type { Node, Variable } from "./tree.ts";

export interface Addition {
  /** What is added. It may be a spread. */
  value: Node;
  /** The loops that repeat it while the collection lives. */
  loops: Node[];
}

/** Each `list.push(value)`, `set.add(value)`, `map.set(key, value)` and `list[index] = value`. */
export function additionsTo({ defs, references }: Variable): Addition[] {
  return references.flatMap(({ identifier }) =>
    addedAt(identifier).map((value) => ({
      value,
      loops: loopsAround(identifier).filter((loop) => !contains(loop, defs[0]!.name)),
    })),
  );
}

function addedAt(identifier: Node): Node[] {
  const member = memberOn(identifier);
  if (!member) return [];
  const { parent } = member;
  if (parent.type === "AssignmentExpression" && parent.left === member) {
    return nameOf(member) === "length" ? [] : [parent.right];
  }
  const args = callOf(member)?.arguments ?? [];
  if (/^(push|unshift|add)$/.test(nameOf(member))) return args;
  return nameOf(member) === "set" ? args.slice(1) : [];
}
