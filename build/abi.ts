import { readFileSync } from "node:fs";
import {
  ASTBuilder,
  type ClassDeclaration,
  type EnumDeclaration,
  type FieldDeclaration,
  NodeKind,
  Parser,
  type Statement,
} from "assemblyscript";

function describeEnum({ name, values }: EnumDeclaration): string {
  const members = values.map((value, index) => `${value.name.text}: ${index}`);
  return `export const ${name.text} = { ${members.join(", ")} } as const;`;
}

/** A record becomes an interface, and a function that stores one at index `at` of a memory's two views. */
function describeRecord({ name, members }: ClassDeclaration): string {
  const fields = (members as FieldDeclaration[]).map((field) => ({
    name: field.name.text,
    view: field.type && ASTBuilder.build(field.type) === "f32" ? "floats" : "words",
  }));
  return `export interface ${name.text} { ${fields.map((field) => `${field.name}: number`).join("; ")} }
export function write${name.text}(views: { words: Uint32Array; floats: Float32Array }, at: number, record: ${name.text}): void {
${fields.map((field, index) => `  views.${field.view}[at + ${index}] = record.${field.name};`).join("\n")}
}
write${name.text}.bytes = ${4 * fields.length};`;
}

function describe(statement: Statement): string {
  if (statement.kind === NodeKind.EnumDeclaration) return describeEnum(statement as EnumDeclaration);
  if (statement.kind === NodeKind.ClassDeclaration) return describeRecord(statement as ClassDeclaration);
  return `${ASTBuilder.build(statement)};`;
}

/** The TypeScript twin of an AssemblyScript file of constants, enums and records. */
export function translateAbi(path: string): string {
  const parser = new Parser();
  parser.parseFile(readFileSync(path, "utf8"), "abi.ts", true);
  return parser.sources[0].statements
    .filter(({ kind }) => kind !== NodeKind.Import)
    .map(describe)
    .join("\n");
}
