import { type CodeFile, type Configuration, isJson } from "./code/configuration.ts";
import { type Block, descend, type Expr, stringOf, valuesAt, valuesOf } from "./code/syntax.ts";
import { encryptionBlocks } from "./encryption.ts";

export interface EncryptionCode {
  /** Under the module's own file names, so that overrides apply as they do there. */
  readonly files: Readonly<Record<string, string>>;
  /** The variables that the key depends on. */
  readonly variables: ReadonlySet<string>;
}

/** A module cut down to its `encryption` blocks and what they refer to. It needs no provider, module or backend. */
export function encryptionCode(code: Configuration): EncryptionCode {
  const needed = new Set<string>();
  const follow = (exprs: readonly Expr[]): void => {
    for (const expr of descend(exprs)) {
      if (expr.kind !== "reference") continue;
      const [kind, name] = expr.steps;
      const address = `${kind === "var" ? "variable" : kind}.${name}`;
      const block = kind === "var" || kind === "local" ? code.named.get(address) : undefined;
      if (block === undefined || needed.has(address)) continue;
      needed.add(address);
      follow(valuesOf(block.body));
    }
  };
  follow(encryptionBlocks(code).flatMap(({ body }) => valuesOf(body)));

  const files = code.files.flatMap((file) => {
    const parts = file.blocks.flatMap((block) => partsToKeep(file, block, needed));
    if (parts.length === 0) return [];
    return [[file.name, isJson(file.name) ? `[${parts.map((part) => `{${part}}`).join(",")}]` : parts.join("")]];
  });
  const variables = [...needed].flatMap((address) => /^variable\.(.*)/.exec(address)?.[1] ?? []);
  return { files: Object.fromEntries(files), variables: new Set(variables) };
}

function partsToKeep({ name, text }: CodeFile, block: Block, needed: ReadonlySet<string>): string[] {
  const json = isJson(name);
  const source = ({ start, end }: Expr | Block): string => text.slice(start, end);
  const within = (type: string, inner: string): string => (json ? `"${type}": {${inner}}` : `${type} {\n${inner}\n}\n`);
  if (block.type === "variable" && needed.has(`variable.${block.labels[0]}`)) {
    return [json ? within("variable", source(block)) : `${source(block)}\n`];
  }
  if (block.type === "terraform") {
    const blocks = valuesAt(block.body, "encryption").map(source);
    return blocks.map((inner) => within("terraform", json ? `"encryption": ${inner}` : inner));
  }
  if (block.type !== "locals") return [];
  // An expression's span leaves out its brackets and the steps after its first, so the block is kept whole.
  const isNeeded = block.body.some(({ key }) => needed.has(`local.${stringOf(key)}`));
  return isNeeded ? [`${source(block)}\n`] : [];
}
