// The `mapLimit` or `mapSettled` form of a fan-out, where it is sure to mean the same.

import type { Fanouts } from "./fanouts.ts";
import type { Imports } from "./imports.ts";
import { remember } from "./remember.ts";
import { asMethodCall, bare, branchesOf, contains, isFunction, nameOf } from "./syntax.ts";
import type { Call, Edit, FunctionNode, Node, SourceCode } from "./tree.ts";
import type { Values } from "./values.ts";

/** The docs' first choice. It is there to be changed. */
export const SUGGESTED_CAP = 8;

/** `Promise.any` has no counterpart. */
const REPLACEMENTS: Record<string, string> = { all: "mapLimit", allSettled: "mapSettled" };

/** An outcome is more than these types, so a guard for one of them would not compile. */
const SETTLED_GUARD = /\b(is|as)\s+Promise(Fulfilled|Rejected)Result\b/;

export interface Rewrite {
  name: string;
  edits: Edit[];
}

export class Rewriter {
  private readonly source: SourceCode;
  private readonly values: Values;
  private readonly fanouts: Fanouts;
  private readonly imports: Imports;
  private readonly hasSettledGuard: boolean;

  constructor(source: SourceCode, values: Values, fanouts: Fanouts, imports: Imports) {
    this.fanouts = fanouts;
    this.source = source;
    this.values = values;
    this.imports = imports;
    this.hasSettledGuard = SETTLED_GUARD.test(source.text);
  }

  rewrite(all: Call): Rewrite | undefined {
    const name = REPLACEMENTS[nameOf(all.callee)];
    if (!name || all.typeArguments || all.arguments.length !== 1) return undefined;
    if (name === "mapSettled" && this.hasSettledGuard) return undefined;
    const declaration = this.declarationJustBefore(all);
    const mapping = declaration?.init ?? all.arguments[0]!;
    const parts = this.partsOf(mapping);
    if (!parts) return undefined;

    const { list, callback, listText } = parts;
    // A list of promises has started already, and no cap on reading it would hold it back.
    if (this.fanouts.requestIn(list)) return undefined;
    const replaced = declaration ? [all, declaration.statement] : [all];
    const comments = replaced.flatMap((node) => this.source.getCommentsInside(node));
    if (comments.some((comment) => !contains(list, comment) && !contains(callback, comment))) {
      return undefined;
    }
    const binding = this.imports.bind(name, all);
    if (!binding) return undefined;

    const worker = (needsAsync(callback) ? "async " : "") + this.source.getText(callback);
    const text = `${binding.name}(${listText}, ${SUGGESTED_CAP}, ${worker})`;
    const edits = [...binding.edits, { range: all.range, text }];
    if (declaration)
      edits.push({ range: [declaration.statement.range[0], declaration.end], text: "" });
    return { name, edits };
  }

  private partsOf(mapping: Node): { list: Node; callback: Node; listText: string } | undefined {
    if (mapping.type !== "CallExpression" || mapping.typeArguments) return undefined;
    const call = asMethodCall(mapping);
    if (!call) return undefined;
    const isFrom = call.method === "from" && this.values.isGlobal(call.receiver, "Array");
    if (!isFrom && call.method !== "map") return undefined;
    // One more argument is a `thisArg`.
    const [list, callback, extra] = isFrom ? call.args : [call.receiver, ...call.args];
    if (!list || !callback || extra || !this.isPlainList(list)) return undefined;
    const target = this.values.resolve(callback);
    if (callback.type === "SequenceExpression" || !isFunction(target)) return undefined;
    if (!this.isPlainWorker(target)) return undefined;
    // What `Array.from` takes need not be iterable.
    const text = this.source.getText(list);
    return { list, callback, listText: isFrom ? `Array.from(${text})` : text };
  }

  private isPlainList(list: Node): boolean {
    if (/^(SequenceExpression|SpreadElement|Super)$/.test(list.type)) return false;
    // `map` skips the holes of `Array(n)`.
    const value = this.values.resolve(list);
    if ("callee" in value && this.values.isGlobal(value.callee, "Array")) return false;
    // The `map` of jQuery and cheerio gives the index first.
    let start = value;
    while ("callee" in start || "object" in start) {
      start = bare("callee" in start ? start.callee : start.object);
    }
    return !nameOf(start).startsWith("$");
  }

  /** A worker's third argument is its `call`, where that of `map` is the list. */
  private readonly isPlainWorker = remember<FunctionNode, boolean>(false, (worker) => {
    const { params, generator } = worker;
    if (generator || params.length > 2) return false;
    if (params.some((each) => each.type === "RestElement" || nameOf(each) === "this")) return false;
    if (worker.type === "ArrowFunctionExpression") return true;
    return !/\b(this|arguments)\b/.test(this.source.getText(worker));
  });

  /** `const promises = …;`, if the next thing that runs is its only use. */
  private declarationJustBefore(
    all: Call,
  ): { init: Node; statement: Node; end: number } | undefined {
    const argument = all.arguments[0]!;
    const variable = argument.type === "Identifier" ? this.values.variableOf(argument) : undefined;
    const declarator = variable?.references.length === 2 ? variable.defs[0]!.node : undefined;
    if (declarator?.type !== "VariableDeclarator" || !declarator.init) return undefined;
    if (declarator.id.type !== "Identifier" || declarator.id.typeAnnotation) return undefined;
    const statement = declarator.parent;
    if (!isLoneDeclaration(statement)) return undefined;

    let next = all.parent.type === "AwaitExpression" ? all.parent.parent : all.parent;
    if (next.type === "VariableDeclarator" && isLoneDeclaration(next.parent)) next = next.parent;
    else if (next.type !== "ReturnStatement" && next.type !== "ExpressionStatement")
      return undefined;
    if (next.parent !== statement.parent || next.range[0] < statement.range[1]) return undefined;
    const between = /\s*/y;
    between.lastIndex = statement.range[1];
    between.test(this.source.text);
    const end = between.lastIndex;
    return end === next.range[0] ? { init: declarator.init, statement, end } : undefined;
  }
}

function isLoneDeclaration(node: Node): boolean {
  return node.type === "VariableDeclaration" && node.declarations.length === 1;
}

/** TypeScript infers one result from `Promise<A | B>`, but none from `Promise<A> | Promise<B>`. */
function needsAsync(callback: Node): boolean {
  if (!isFunction(callback) || callback.async || callback.returnType) return false;
  const { body } = callback;
  if (body.type !== "BlockStatement") return branchesOf(bare(body)) !== undefined;
  return body.body.some((statement) =>
    statement.type === "ReturnStatement"
      ? statement.argument && branchesOf(bare(statement.argument))
      : /^(If|Switch|Try)/.test(statement.type),
  );
}
