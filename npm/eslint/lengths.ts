// Whether the source shows a bound on a list's length.

import { additionsTo } from "./additions.ts";
import { CAP_NAME, CHUNK_NAME, CHUNKS_NAME, CONSTANT_NAME, SERVICES_NAME } from "./known.ts";
import { remember } from "./remember.ts";
import {
  asMethodCall,
  bare,
  branchesOf,
  callOf,
  isFunction,
  listOfCallback,
  memberOn,
  nameOf,
  ownerOf,
  resultOf,
} from "./syntax.ts";
import type { Call, Node, Variable } from "./tree.ts";
import type { Values } from "./values.ts";

/** Methods whose result is no longer than the list that they are called on. */
const NO_LONGER =
  /^(map|filter|slice|fill|sort|reverse|toSorted|toReversed|toArray|keys|values|entries|split)$/;

export class Lengths {
  private readonly values: Values;

  constructor(values: Values) {
    this.values = values;
  }

  readonly isBounded: (list: Node) => boolean = remember(false, (wrapped: Node): boolean => {
    const list = bare(wrapped);
    if (SERVICES_NAME.test(nameOf(list))) return true;
    switch (list.type) {
      case "Literal":
      case "TSEnumDeclaration":
        return true;
      case "ArrayExpression":
        return list.elements.every(
          (item) => item?.type !== "SpreadElement" || this.isBounded(item),
        );
      case "ObjectExpression":
        return list.properties.every((part) =>
          part.type === "Property" && nameOf(part) === "length"
            ? this.isCap(part.value!)
            : part.type !== "SpreadElement" || this.isBounded(part),
        );
      case "SpreadElement":
      case "AwaitExpression":
        return this.isBounded(list.argument);
      case "CallExpression":
      case "NewExpression":
        return this.isBoundedResult(list);
      case "Identifier": {
        const variable = this.values.variableOf(list);
        return variable ? this.isBoundedVariable(variable) : CONSTANT_NAME.test(list.name);
      }
      case "MemberExpression": {
        if (list.computed && this.isChunks(list.object)) return true;
        if (CONSTANT_NAME.test(nameOf(list)) || CHUNK_NAME.test(nameOf(list))) return true;
        // A field that starts empty is there to be filled.
        const value = this.values.resolve(list);
        return value !== list && !isEmpty(value) && this.isBounded(value);
      }
      default:
        return branchesOf(list)?.every(this.isBounded) ?? false;
    }
  });

  /** For a loop, or a callback that is run over a list. */
  isBoundedLoop(loop: Node): boolean {
    const list = "right" in loop ? loop.right : listOfCallback(loop);
    if (list) return this.isBounded(list);
    return "test" in loop && loop.test !== null && this.isBoundedTest(loop.test);
  }

  private isBoundedTest(test: Node): boolean {
    if (test.type === "LogicalExpression")
      return branchesOf(test)!.some((part) => this.isBoundedTest(part));
    if (test.type !== "BinaryExpression" || !test.operator.startsWith("<")) return false;
    return this.isCap(test.right) || this.isWindowEnd(test.right);
  }

  /** `start + size`, alone or in a `Math.min`. */
  private isWindowEnd(node: Node): boolean {
    const end = this.values.resolve(node);
    const call = asMethodCall(end);
    const parts = call?.method === "min" ? call.args : [end];
    return parts.some(
      (part) =>
        part.type === "BinaryExpression" &&
        part.operator === "+" &&
        this.isCap(part.right) &&
        !isOne(part.right),
    );
  }

  private isBoundedResult(call: Call): boolean {
    const [first, second] = call.arguments;
    if (this.values.isGlobal(call.callee, "Array")) return !first || !!second || this.isCap(first);
    if (call.type === "NewExpression") {
      return /^(Set|Map)$/.test(nameOf(call.callee)) && (!first || this.isBounded(first));
    }
    const name = nameOf(call.callee);
    if (/^(take|sampleSize)$/.test(name) || /^(take|next)(Batch|Chunk)$/.test(name)) return true;
    if (name === "range") return call.arguments.every(this.isCap);
    const { receiver } = asMethodCall(call) ?? {};
    if (!receiver) return false;
    if (this.values.isGlobal(receiver, "Object") || this.values.isGlobal(receiver, "Array")) {
      return name === "of" || (first !== undefined && this.isBounded(first));
    }
    if (this.values.isGlobal(receiver, "Promise")) return !!first && this.isBounded(first);
    if (name === "slice" || name === "splice") {
      // `slice(-3)` is the last three, but `slice(0, -3)` is all the others.
      if (first && isNegative(first)) return true;
      if (second && !isNegative(second) && !isLength(second)) return true;
    }
    if (name === "concat") return [receiver, ...call.arguments].every(this.isBounded);
    if (name === "shift" || name === "pop") return this.isChunks(receiver);
    return NO_LONGER.test(name) && this.isBounded(receiver);
  }

  /** A number that the program chose, and that its data cannot raise. */
  private readonly isCap: (count: Node) => boolean = remember(false, (count: Node): boolean => {
    if (CAP_NAME.test(nameOf(count)) || CONSTANT_NAME.test(nameOf(count))) return true;
    const value = this.values.resolve(count);
    if (value.type === "Literal") {
      // A counter starts as a literal too.
      const variable = this.values.variableOf(count);
      return !variable || !this.isCounter(variable);
    }
    if (value.type === "BinaryExpression") return this.isCap(value.left) && this.isCap(value.right);
    if (value.type === "MemberExpression" && isLength(value)) return this.isBounded(value.object);
    const call = asMethodCall(value);
    if (!call || !this.values.isGlobal(call.receiver, "Math")) return CAP_NAME.test(nameOf(value));
    return call.method === "min" ? !call.args.every(isLength) : call.args.every(this.isCap);
  });

  private readonly isCounter = remember<Variable, boolean>(
    false,
    ({ references }) => references.filter((reference) => reference.isWrite()).length > 1,
  );

  private readonly isBoundedVariable = remember<Variable, boolean>(false, (variable) => {
    const { type, name } = variable.defs[0]!;
    if (CHUNK_NAME.test(variable.name) || isTuple(name)) return true;
    if (variable.references.some(({ identifier }) => this.isSizeCheck(identifier))) return true;
    if (type === "ImportBinding") return CONSTANT_NAME.test(variable.name);
    const loop = name.parent.parent?.parent;
    const outer = loop?.type === "ForOfStatement" ? loop.right : listOfCallback(name.parent);
    if (outer) return this.isChunks(outer);
    if (type === "Parameter") return this.isAlwaysGivenBounded(name);

    const values = this.values.assignedTo(variable);
    if (values.length === 0) return CONSTANT_NAME.test(variable.name);
    const additions = additionsTo(variable);
    if (additions.length === 0 && values.every(isEmpty)) return false;
    return (
      values.every(this.isBounded) &&
      additions.every(({ value, loops }) => {
        if (value.type === "SpreadElement" && !this.isBounded(value)) return false;
        // Another function may be called any number of times.
        const isInPlace = ownerOf(loops.at(-1) ?? value) === ownerOf(name);
        return isInPlace && loops.every((each) => this.isBoundedLoop(each));
      })
    );
  });

  /** `if (list.length > 10) throw …`, or the `if (list.length >= size)` that empties a buffer. */
  private isSizeCheck(identifier: Node): boolean {
    const length = memberOn(identifier);
    const test = length && isLength(length) ? length.parent : undefined;
    if (test?.type !== "BinaryExpression" || test.left !== length) return false;
    if (test.parent.type !== "IfStatement" || !/^(>=?|===?)$/.test(test.operator)) return false;
    const isEmptiness = test.right.type === "Literal" && Number(test.right.value) <= 1;
    if (isEmptiness || !this.isCap(test.right)) return false;
    const { consequent } = test.parent;
    const last = consequent.type === "BlockStatement" ? consequent.body.at(-1) : consequent;
    if (/^(Break|Continue)/.test(last?.type ?? "")) return true;
    if (last?.type === "ThrowStatement") return test.operator.startsWith(">");
    const step = last?.type === "ExpressionStatement" ? last.expression : undefined;
    const target = step?.type === "AssignmentExpression" ? step.left : undefined;
    const emptied = target?.type === "MemberExpression" ? target.object : target;
    return emptied !== undefined && nameOf(emptied) === nameOf(identifier);
  }

  /** For the parameter of a function whose every call is in this file. */
  private isAlwaysGivenBounded(parameter: Node): boolean {
    const owner = parameter.parent;
    if (!isFunction(owner)) return false;
    const declarator = owner.parent.type === "VariableDeclarator" ? owner.parent : undefined;
    const statement = declarator?.parent ?? owner;
    if (statement.parent.type.startsWith("Export")) return false;
    const uses = this.values.declaredBy(declarator ?? owner)?.references ?? [];
    const reads = uses.filter((use) => !use.isWrite());
    const index = owner.params.indexOf(parameter);
    return (
      reads.length > 0 &&
      reads.every(({ identifier }) => {
        const given = callOf(identifier)?.arguments[index];
        return given !== undefined && this.isBounded(given);
      })
    );
  }

  /** A list of short lists. */
  private readonly isChunks: (list: Node) => boolean = remember(false, (list: Node): boolean => {
    if (CHUNKS_NAME.test(nameOf(list))) return true;
    const variable = this.values.variableOf(list);
    if (variable && this.collectsChunks(variable)) return true;
    const value = this.values.resolve(list);
    if (value.type !== "CallExpression") return false;
    const last = value.arguments.at(-1);
    const maker = last && isFunction(last) ? resultOf(last) : undefined;
    return CHUNKS_NAME.test(nameOf(value.callee)) || (maker !== undefined && this.isBounded(maker));
  });

  private readonly collectsChunks = remember<Variable, boolean>(false, (variable) => {
    const additions = additionsTo(variable);
    return additions.length > 0 && additions.every(({ value }) => this.isBounded(value));
  });
}

function isEmpty(node: Node): boolean {
  node = bare(node);
  if (node.type === "ArrayExpression") return node.elements.length === 0;
  if (node.type === "ObjectExpression") return node.properties.length === 0;
  return node.type === "NewExpression"
    ? node.arguments.length === 0
    : node.type === "Literal" && !node.value;
}

function isNegative(node: Node): boolean {
  return node.type === "UnaryExpression" && node.operator === "-";
}

function isOne(node: Node): boolean {
  return node.type === "Literal" && node.value === 1;
}

/** `list.length`, or that less something. */
function isLength(node: Node): boolean {
  if (node.type === "BinaryExpression" && node.operator === "-") node = node.left;
  return node.type === "MemberExpression" && nameOf(node) === "length";
}

function isTuple(name: Node): boolean {
  let type = name;
  while ("typeAnnotation" in type && type.typeAnnotation) type = type.typeAnnotation;
  return (
    type.type === "TSTupleType" && type.elementTypes.every((part) => part.type !== "TSRestType")
  );
}
