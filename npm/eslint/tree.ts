// The parts of ESLint's syntax tree and scopes that the rule reads, so that it needs no package for them.

export type Range = [start: number, end: number];

interface Located {
  range: Range;
  loc: { start: { line: number }; end: { line: number } };
}

interface CallParts {
  callee: Node;
  arguments: Node[];
  typeArguments?: Node;
}

interface FunctionParts {
  id?: Node | null;
  params: Node[];
  body: Node;
  async: boolean;
  generator: boolean;
  returnType?: Node;
}

interface MemberParts {
  key: Node;
  computed: boolean;
  value: Node | null;
  kind?: string;
  typeAnnotation?: Node;
}

interface Parts {
  ArrayExpression: { elements: (Node | null)[] };
  ArrowFunctionExpression: FunctionParts;
  AssignmentExpression: { operator: string; left: Node; right: Node };
  AssignmentPattern: { left: Node; right: Node };
  AwaitExpression: { argument: Node };
  BinaryExpression: { operator: string; left: Node; right: Node };
  BlockStatement: { body: Node[] };
  CallExpression: CallParts;
  ChainExpression: { expression: Node };
  ClassBody: { body: Node[] };
  ClassDeclaration: { superClass: Node | null; body: Node };
  ClassExpression: { superClass: Node | null; body: Node };
  ConditionalExpression: { test: Node; consequent: Node; alternate: Node };
  DoWhileStatement: { test: Node; body: Node };
  ExportDefaultDeclaration: unknown;
  ExportNamedDeclaration: unknown;
  ExpressionStatement: { expression: Node; directive?: string };
  ForInStatement: { right: Node; body: Node };
  ForOfStatement: { right: Node; body: Node };
  ForStatement: { test: Node | null; body: Node };
  FunctionDeclaration: FunctionParts;
  FunctionExpression: FunctionParts;
  Identifier: { name: string; typeAnnotation?: Node };
  IfStatement: { test: Node; consequent: Node };
  ImportDeclaration: { source: Node; specifiers: Node[]; importKind?: string };
  ImportDefaultSpecifier: { local: Node };
  ImportExpression: { source: Node };
  ImportNamespaceSpecifier: { local: Node };
  ImportSpecifier: { imported: Node; local: Node; importKind?: string };
  Literal: { value: unknown };
  LogicalExpression: { left: Node; right: Node };
  MemberExpression: { object: Node; property: Node; computed: boolean };
  MethodDefinition: MemberParts;
  NewExpression: CallParts;
  ObjectExpression: { properties: Node[] };
  ObjectPattern: { properties: Node[]; typeAnnotation?: Node };
  PrivateIdentifier: { name: string };
  Program: { body: Node[]; sourceType: string };
  Property: MemberParts;
  PropertyDefinition: MemberParts;
  RestElement: unknown;
  ReturnStatement: { argument: Node | null };
  SequenceExpression: { expressions: Node[] };
  SpreadElement: { argument: Node };
  Super: unknown;
  ThisExpression: unknown;
  ThrowStatement: unknown;
  TSAsExpression: { expression: Node };
  TSEnumDeclaration: unknown;
  TSExternalModuleReference: { expression: Node };
  TSImportEqualsDeclaration: { moduleReference: Node };
  TSNonNullExpression: { expression: Node };
  TSParameterProperty: { parameter: Node };
  TSPropertySignature: MemberParts;
  TSQualifiedName: { left: Node; right: Node };
  TSRestType: unknown;
  TSSatisfiesExpression: { expression: Node };
  TSTupleType: { elementTypes: Node[] };
  TSTypeAnnotation: { typeAnnotation: Node };
  TSTypeAssertion: { expression: Node };
  TSTypeLiteral: { members: Node[] };
  TSTypeOperator: { typeAnnotation: Node };
  TSTypeReference: { typeName: Node };
  TSUnionType: { types: Node[] };
  UnaryExpression: { operator: string; argument: Node };
  VariableDeclaration: { declarations: Node[] };
  VariableDeclarator: { id: Node; init: Node | null };
  WhileStatement: { test: Node; body: Node };
}

/** Only `Program` has no parent. */
export type Node = {
  [Type in keyof Parts]: Located & { type: Type; parent: Node } & Parts[Type];
}[keyof Parts];

export type NodeOf<Type extends keyof Parts> = Extract<Node, { type: Type }>;
export type Call = NodeOf<"CallExpression" | "NewExpression">;
export type FunctionNode = Extract<Node, FunctionParts>;

export interface Comment extends Located {
  type: string;
  value: string;
}

export interface Reference {
  identifier: Node;
  resolved: Variable | null;
  writeExpr?: Node | null;
  isWrite(): boolean;
}

export interface Variable {
  name: string;
  defs: { type: string; name: Node; node: Node }[];
  references: Reference[];
}

export interface Scope {
  upper: Scope | null;
  set: Map<string, Variable>;
  references: Reference[];
}

export interface SourceCode {
  ast: NodeOf<"Program">;
  text: string;
  scopeManager: { scopes: Scope[] };
  getScope(node: Node): Scope;
  getDeclaredVariables(node: Node): Variable[];
  getText(node: Node): string;
  getCommentsBefore(node: Node): Comment[];
  getCommentsAfter(node: Node): Comment[];
  getCommentsInside(node: Node): Comment[];
}

export interface Edit {
  range: Range;
  text: string;
}
