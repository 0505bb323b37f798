// Where a called thing comes from: its package, or failing that the names on the way to it.

import {
  CLIENT_NAME,
  clientOf,
  FACTORY_NAME,
  isAmong,
  LIMITER_FILE,
  LIMITER_NAME,
  LIMITERS,
} from "./known.ts";
import { remember } from "./remember.ts";
import { bare, branchesOf, isFunction, listOfCallback, nameOf, resultOf } from "./syntax.ts";
import type { Call, Node, Variable } from "./tree.ts";
import type { Member, Values } from "./values.ts";

export interface Origin {
  /**
   * `local` is made in this file from nothing else. `item` is one element of a list that is being
   * walked. `unknown` is handed in from elsewhere.
   */
  root: "import" | "global" | "local" | "item" | "unknown";
  /** For an import, its specifier. */
  from?: string;
  /** `["OpenAI", "chat", "completions", "create"]`, with the names of types and variables too. */
  names: readonly string[];
  /** It is a limiter, comes from one, or was set up with one's `fetch`. */
  isLimited?: boolean;
}

const UNKNOWN: Origin = { root: "unknown", names: [] };
const LOCAL: Origin = { root: "local", names: [] };

/** Enough for a client and the path to its method. It keeps a long chain from costing its square. */
const MAX_NAMES = 8;

export class Origins {
  private readonly values: Values;

  constructor(values: Values) {
    this.values = values;
  }

  readonly of: (node: Node) => Origin = remember(UNKNOWN, (wrapped: Node): Origin => {
    const node = bare(wrapped);
    switch (node.type) {
      case "Identifier": {
        const variable = this.values.variableOf(node);
        return variable
          ? this.ofVariable(variable)
          : step({ root: "global", names: [] }, node.name);
      }
      case "MemberExpression": {
        const member = this.values.memberOf(node);
        const object = this.of(node.object);
        // A limiter's methods limit, even where this file defines them.
        if (!member || object.isLimited) return step(object, nameOf(node));
        return named(this.ofMember(member), nameOf(node));
      }
      case "CallExpression":
      case "NewExpression":
        return this.ofResult(node);
      case "AwaitExpression": {
        const inner = bare(node.argument);
        const isData = inner.type === "CallExpression" && !FACTORY_NAME.test(nameOf(inner.callee));
        return isData ? UNKNOWN : this.of(inner);
      }
      case "ImportExpression":
        return imported(node.source);
      case "ThisExpression":
      case "Super":
        return UNKNOWN;
      case "TSTypeAnnotation":
        return this.of(node.typeAnnotation);
      case "TSTypeReference":
        return this.of(node.typeName);
      case "TSQualifiedName":
        return step(this.of(node.left), nameOf(node.right));
      case "TSUnionType":
        return this.best(node.types) ?? UNKNOWN;
      default:
        if (node.type.startsWith("TS")) return UNKNOWN;
        return this.best(branchesOf(node) ?? []) ?? LOCAL;
    }
  });

  /** True for `new OpenAI({ fetch: limiter.fetch })` and `generateText({ model: limitedModel })`. */
  isGivenLimiter(call: Call): boolean {
    return call.arguments.some((argument) => this.holdsLimiter(this.values.resolve(argument)));
  }

  private readonly holdsLimiter: (node: Node) => boolean = remember(false, (node: Node) => {
    if (node.type !== "ObjectExpression") return false;
    return node.properties.some((property) => {
      if (property.type !== "Property" || !property.value) return false;
      if (this.holdsLimiter(this.values.resolve(property.value))) return true;
      const name = nameOf(property);
      // LangChain's models queue their own calls when they are given a cap.
      if (name === "maxConcurrency") return true;
      return (name === "fetch" || name === "model") && this.of(property.value).isLimited;
    });
  });

  private ofResult(call: Call): Origin {
    const [first] = call.arguments;
    if (nameOf(call.callee) === "require" && first) return imported(first);
    // What compilers and bundlers put around a `require`.
    if (/^_+(toESM|import|interop)/.test(nameOf(call.callee)) && first) return this.of(first);
    const callee = this.of(call.callee);
    if (this.isGivenLimiter(call)) return { ...callee, isLimited: true };
    const target = this.values.resolve(call.callee);
    if (!isFunction(target)) return callee;
    const result = resultOf(target);
    return named(result ? this.of(result) : UNKNOWN, nameOf(call.callee));
  }

  private readonly ofMember = remember<Member, Origin>(
    UNKNOWN,
    ({ values, type }) => this.best(type ? [type, ...values] : values) ?? UNKNOWN,
  );

  private readonly ofVariable = remember<Variable, Origin>(UNKNOWN, (variable) => {
    const { type, name, node } = variable.defs[0]!;
    if (type === "ImportBinding") return ofImport(node, variable.name);
    if (type === "Type") return step(UNKNOWN, variable.name);
    const values = this.values.assignedTo(variable);
    const typed = name.type === "Identifier" && name.typeAnnotation ? [name.typeAnnotation] : [];
    const own = this.best([...typed, ...values]);
    const given = this.ofPattern(name);
    return named(
      own && rank(own) >= rank(given ?? LOCAL) ? own : (given ?? UNKNOWN),
      variable.name,
    );
  });

  /** What a parameter, a loop or a destructuring puts in a name. */
  private ofPattern(pattern: Node): Origin | undefined {
    const { parent } = pattern;
    if (parent.type === "AssignmentPattern") return this.ofPattern(parent);
    if (parent.type === "Property" && parent.parent.type === "ObjectPattern") {
      const whole = parent.parent;
      const init = whole.parent.type === "VariableDeclarator" ? whole.parent.init : undefined;
      const field = this.fieldType(whole.typeAnnotation, nameOf(parent));
      if (field) return this.of(field);
      const source = init ?? whole.typeAnnotation;
      return step(source ? this.of(source) : (this.ofPattern(whole) ?? UNKNOWN), nameOf(parent));
    }
    if (parent.type === "VariableDeclarator") {
      return parent.parent.parent.type === "ForOfStatement"
        ? { root: "item", names: [] }
        : undefined;
    }
    if (!isFunction(parent) || parent.id === pattern) return undefined;
    if (listOfCallback(parent)) return { root: "item", names: [] };
    return this.isCallParameter(parent, parent.params.indexOf(pattern))
      ? { ...UNKNOWN, isLimited: true }
      : UNKNOWN;
  }

  /** paceline hands its `call` to a task first, and to a worker third. */
  private isCallParameter({ parent }: Node, index: number): boolean {
    if (parent.type !== "CallExpression") return false;
    const { isLimited, names } = this.of(parent.callee);
    return isLimited === true && index === (names.at(-1) === "run" ? 0 : 2);
  }

  private fieldType(annotation: Node | undefined, name: string): Node | undefined {
    const type = annotation?.type === "TSTypeAnnotation" ? annotation.typeAnnotation : undefined;
    const fields = type?.type === "TSTypeLiteral" ? type.members : [];
    const field = fields.find((member) => nameOf(member) === name);
    return field?.type === "TSPropertySignature" ? field.typeAnnotation : undefined;
  }

  private best(nodes: Node[]): Origin | undefined {
    let best: Origin | undefined;
    for (const node of nodes) {
      const origin = this.of(node);
      // `null` and `undefined` only stand in until the real value is there.
      if (node.type === "Literal" || nameOf(node) === "undefined") continue;
      if (!best || rank(origin) > rank(best)) best = origin;
    }
    return best;
  }
}

/** Of a name's several values, the one that tells the most counts. */
function rank({ isLimited, root, names }: Origin): number {
  if (isLimited) return 6;
  if (root === "import") return 5;
  if (root === "global" && names.includes("fetch")) return 4;
  if (root === "item") return 3;
  if (root === "unknown") return names.length > 0 ? 2 : 1;
  return 0;
}

function imported(source: Node): Origin {
  const from = nameOf(source);
  return {
    root: "import",
    from,
    names: [],
    isLimited: isAmong(LIMITERS, from) || LIMITER_FILE.test(from),
  };
}

function ofImport(node: Node, local: string): Origin {
  if (node.type === "TSImportEqualsDeclaration") {
    const reference = node.moduleReference;
    return reference.type === "TSExternalModuleReference"
      ? imported(reference.expression)
      : UNKNOWN;
  }
  if (node.parent.type !== "ImportDeclaration") return UNKNOWN;
  const origin = imported(node.parent.source);
  return node.type === "ImportSpecifier"
    ? step(origin, nameOf(node.imported))
    : named(origin, local);
}

function step(origin: Origin, name: string): Origin {
  const plain = name.replace(/^[#_]+/, "");
  const names = [...origin.names.slice(1 - MAX_NAMES), plain];
  // A query's `limit(10)` counts rows, and comes after other names.
  const isRowLimit = plain === "limit" && origin.names.length > 1;
  const isLimited = origin.isLimited || (!isRowLimit && LIMITER_NAME.test(plain));
  return { ...origin, names, isLimited };
}

/** A variable's own name counts only where its value does not say what it is. */
function named(origin: Origin, name: string): Origin {
  const isOwnFile = origin.root === "import" && /^[.~#]|^@\//.test(origin.from!);
  if (origin.names.at(-1) === name) return origin;
  if (origin.root === "unknown" || origin.root === "item" || isOwnFile) return step(origin, name);
  const isBuiltIn = origin.root === "global" && origin.names[0]! in globalThis;
  const isKnown = origin.root === "local" || isBuiltIn || clientOf(origin.from) !== undefined;
  if (!isKnown && CLIENT_NAME.test(name)) return step(origin, name);
  return LIMITER_NAME.test(name) ? { ...origin, isLimited: true } : origin;
}
