// Gives a suggestion a name for one of paceline's functions, importing it if need be.

import { nameOf } from "./syntax.ts";
import type { Edit, Node, Scope, SourceCode } from "./tree.ts";
import type { Values } from "./values.ts";

export interface Binding {
  name: string;
  edits: Edit[];
}

/** A comment that speaks for the whole file, and may work only above all code. */
const FILE_COMMENT =
  /^[/!]|@(ts-nocheck|ts-check|flow|jsx|license|file|module|\w+-environment)|copyright|spdx|^\s*(global |eslint(?!-disable-next-line))/i;

export class Imports {
  private readonly source: SourceCode;
  private readonly quote: string;
  private readonly style: "import" | "require" | undefined;
  private readonly globals = new Set<string>();
  /** The specifiers and destructured properties that the top of the file takes from paceline. */
  private readonly taken: Node[];
  /** Where a new import goes, and the line break that it needs on either side. */
  private readonly place: { at: number; before: string; after: string };

  constructor(source: SourceCode, values: Values, filename: string) {
    this.source = source;
    this.quote = /(?:from |require\()(['"])/.exec(source.text)?.[1] ?? '"';
    for (const scope of source.scopeManager.scopes) {
      for (const { identifier } of scope.references) {
        if (!values.variableOf(identifier)) this.globals.add(nameOf(identifier));
      }
    }
    this.style = this.styleOf(filename);
    this.taken = source.ast.body.flatMap(takenFromPaceline);
    this.place = this.findPlace();
  }

  /** Nothing if the file cannot import, or has no free name. */
  bind(exported: string, site: Node): Binding | undefined {
    const scope = this.source.getScope(site);
    for (const part of this.taken) {
      const local = "local" in part ? part.local : part.type === "Property" ? part.value! : part;
      const isVisible = lookUp(scope, nameOf(local))?.defs[0]?.name === local;
      if (!isVisible || (!("local" in part) && part.range[0] > site.range[0])) continue;
      const isWhole = part.type === "ImportNamespaceSpecifier" || part.type === "Identifier";
      if (isWhole) return { name: `${nameOf(local)}.${exported}`, edits: [] };
      const original = part.type === "ImportSpecifier" ? part.imported : part;
      if (nameOf(original) === exported) return { name: nameOf(local), edits: [] };
    }

    const alias = `paceline${exported[0]!.toUpperCase()}${exported.slice(1)}`;
    const name = [exported, alias].find((each) => !lookUp(scope, each) && !this.globals.has(each));
    if (!name || !this.style) return undefined;
    const renaming = this.style === "import" ? " as " : ": ";
    const specifier = name === exported ? name : exported + renaming + name;

    const sibling = this.taken.findLast(({ type }) => type === "ImportSpecifier");
    if (sibling) return { name, edits: [insertion(sibling.range[1], `, ${specifier}`)] };
    const from = `${this.quote}paceline${this.quote}`;
    const line =
      this.style === "import"
        ? `import { ${specifier} } from ${from};`
        : `const { ${specifier} } = require(${from});`;
    const { at, before, after } = this.place;
    return { name, edits: [insertion(at, before + line + after)] };
  }

  private styleOf(filename: string): "import" | "require" | undefined {
    const { body, sourceType } = this.source.ast;
    if (body.some(({ type }) => /^(Import|Export)/.test(type))) return "import";
    if (/\.(mjs|[cm]?tsx?)$/.test(filename)) return "import";
    // ESLint takes every `.js` file for a module unless it is told otherwise.
    const usesCommonJs = ["require", "module", "exports"].some((name) => this.globals.has(name));
    if (usesCommonJs || sourceType === "commonjs" || filename.endsWith(".cjs")) return "require";
    return sourceType === "module" ? "import" : undefined;
  }

  private findPlace(): { at: number; before: string; after: string } {
    const { body } = this.source.ast;
    const newline = this.source.text.includes("\r\n") ? "\r\n" : "\n";
    const index = body.findIndex(
      (node) =>
        node.type !== "ImportDeclaration" &&
        !(node.type === "ExpressionStatement" && node.directive),
    );
    const previous = body[index - 1];
    if (previous) {
      const trailing = this.source
        .getCommentsAfter(previous)
        .findLast(({ loc }) => loc.start.line === previous.loc.end.line);
      return { at: (trailing ?? previous).range[1], before: newline, after: "" };
    }
    // The comments that touch the first statement are about it, and stay with it.
    let first: Pick<Node, "range" | "loc"> = body[0]!;
    for (const comment of this.source.getCommentsBefore(body[0]!).toReversed()) {
      const isApart = comment.loc.end.line < first.loc.start.line - 1;
      if (isApart || /bang$/.test(comment.type) || FILE_COMMENT.test(comment.value)) break;
      first = comment;
    }
    return { at: first.range[0], before: "", after: newline };
  }
}

function takenFromPaceline(statement: Node): Node[] {
  if (statement.type === "ImportDeclaration") {
    if (nameOf(statement.source) !== "paceline" || statement.importKind === "type") return [];
    return statement.specifiers.filter(
      (part) => !("importKind" in part && part.importKind === "type"),
    );
  }
  if (statement.type !== "VariableDeclaration") return [];
  return statement.declarations.flatMap((declarator) => {
    if (declarator.type !== "VariableDeclarator") return [];
    const { id, init } = declarator;
    if (init?.type !== "CallExpression" || nameOf(init.callee) !== "require") return [];
    if (!init.arguments[0] || nameOf(init.arguments[0]) !== "paceline") return [];
    return id.type === "ObjectPattern" ? id.properties : [id];
  });
}

function lookUp(scope: Scope | null, name: string) {
  while (scope && !scope.set.has(name)) scope = scope.upper;
  return scope?.set.get(name);
}

function insertion(at: number, text: string): Edit {
  return { range: [at, at], text };
}
