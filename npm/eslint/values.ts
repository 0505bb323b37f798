// What a name stands for, as far as this file shows.

import { remember } from "./remember.ts";
import { bare, isFunction, nameOf, resultOf } from "./syntax.ts";
import type { Node, NodeOf, SourceCode, Variable } from "./tree.ts";

/** A field or method of a class or an object literal. */
export interface Member {
  values: Node[];
  type?: Node | undefined;
}

export class Values {
  private readonly source: SourceCode;
  private readonly variables = new Map<Node, Variable>();
  /** Each `this.name = value`, by the class or object that `this` is. */
  private readonly assigned = new Map<Node, NodeOf<"AssignmentExpression">[]>();

  constructor(source: SourceCode, assignments: NodeOf<"AssignmentExpression">[]) {
    this.source = source;
    for (const scope of source.scopeManager.scopes) {
      for (const { identifier, resolved } of scope.references) {
        if (resolved?.defs.length) this.variables.set(identifier, resolved);
      }
    }
    for (const assignment of assignments) {
      const { left } = assignment;
      const isOnThis = left.type === "MemberExpression" && left.object.type === "ThisExpression";
      const holder = isOnThis ? holderOfThis(left) : undefined;
      if (!holder) continue;
      if (!this.assigned.has(holder)) this.assigned.set(holder, []);
      this.assigned.get(holder)!.push(assignment);
    }
  }

  /** Nothing for a global. */
  variableOf(node: Node): Variable | undefined {
    return this.variables.get(bare(node));
  }

  /** The variable that a function declaration or a `const` names. */
  declaredBy(node: Node): Variable | undefined {
    return this.source.getDeclaredVariables(node).find(({ defs }) => defs[0]?.type !== "Parameter");
  }

  isGlobal(node: Node, name: string): boolean {
    node = bare(node);
    if (nameOf(node) !== name) return false;
    if (node.type === "MemberExpression") {
      return ["globalThis", "window", "self", "global"].some((all) =>
        this.isGlobal(node.object, all),
      );
    }
    return node.type === "Identifier" && !this.variables.has(node);
  }

  /** Everything that is assigned to the variable as a whole, or the declaration that it names. */
  readonly assignedTo = remember<Variable, Node[]>([], ({ defs, references }) => {
    const declared = defs.filter(({ type }) => /^(FunctionName|ClassName|TSEnumName)$/.test(type));
    const written = references.flatMap(({ identifier, writeExpr }) =>
      writeExpr && identifier.parent === writeExpr.parent && !/^For/.test(identifier.parent.type)
        ? [writeExpr]
        : [],
    );
    // An overload's signature has no body.
    const bodies = declared.map(({ node }) => node).filter(({ type }) => !/Declare/.test(type));
    return [...bodies, ...written];
  });

  /** The expression at the end of a line of aliases; itself, where there is no single one. */
  resolve(node: Node): Node {
    node = bare(node);
    return this.resolved(node) ?? node;
  }

  /** The member that `this.name` or `object.name` reads, if this file declares it. */
  memberOf(node: NodeOf<"MemberExpression">): Member | undefined {
    const object = this.resolve(node.object);
    let holder = object.type === "NewExpression" ? this.resolve(object.callee) : object;
    const factory = object.type === "CallExpression" ? this.resolve(object.callee) : object;
    if (factory !== object && isFunction(factory))
      holder = this.resolve(resultOf(factory) ?? object);
    if (object.type === "ThisExpression" || object.type === "Super") {
      holder = holderOfThis(object) ?? object;
    }
    const seen = new Set<Node>();
    for (let isSkipped = object.type === "Super"; !seen.has(holder); isSkipped = false) {
      seen.add(holder);
      const member = isSkipped ? undefined : this.membersOf(holder)?.get(nameOf(node));
      if (member) return member;
      if ("superClass" in holder && holder.superClass) holder = this.resolve(holder.superClass);
    }
    return undefined;
  }

  private readonly resolved = remember<Node, Node | undefined>(undefined, (node) => {
    const variable = this.variables.get(node);
    // A parameter's default is only one of its values.
    if (variable?.defs[0]?.type === "Parameter") return undefined;
    const member = node.type === "MemberExpression" ? this.memberOf(node) : undefined;
    const values = variable ? this.assignedTo(variable) : member?.values;
    return values?.length === 1 ? this.resolve(values[0]!) : undefined;
  });

  private readonly membersOf = remember<Node, Map<string, Member> | undefined>(
    undefined,
    (holder) => {
      const members = new Map<string, Member>();
      const add = (name: string, value?: Node | null, type?: Node) => {
        if (!name) return;
        const member = members.get(name) ?? { values: [] };
        members.set(name, member);
        if (value && !/^TSEmptyBody/.test(value.type)) member.values.push(value);
        member.type ??= type;
      };
      for (const part of partsOf(holder)) {
        if (!("key" in part)) continue;
        const method = part.value && isFunction(part.value) ? part.value : undefined;
        if (part.kind === "set") continue;
        if (part.kind === "get" && method) add(nameOf(part), resultOf(method), method.returnType);
        else add(nameOf(part), part.value, part.typeAnnotation);
        for (const parameter of method?.params ?? []) {
          if (parameter.type !== "TSParameterProperty") continue;
          const inner = parameter.parameter;
          const [id, value] =
            inner.type === "AssignmentPattern" ? [inner.left, inner.right] : [inner];
          if (id.type === "Identifier") add(id.name, value, id.typeAnnotation);
        }
      }
      for (const { left, right } of this.assigned.get(holder) ?? []) add(nameOf(left), right);
      return members;
    },
  );
}

function partsOf(holder: Node): Node[] {
  if (holder.type === "ObjectExpression") return holder.properties;
  return "superClass" in holder && holder.body.type === "ClassBody" ? holder.body.body : [];
}

/** The class or object literal that `this` means at a node. */
function holderOfThis(node: Node): Node | undefined {
  for (let outer = node.parent; outer; outer = outer.parent) {
    if (outer.type === "ClassBody") return outer.parent;
    if (outer.type !== "FunctionExpression" && outer.type !== "FunctionDeclaration") continue;
    if (outer.parent.type === "Property") return outer.parent.parent;
    if (outer.parent.type !== "MethodDefinition") return undefined;
  }
  return undefined;
}
