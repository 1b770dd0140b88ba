import { readdirSync, readFileSync, statSync } from "node:fs";
import { relative } from "node:path";
import { field, type Value } from "../../src/core/values.ts";
import { evaluate, type Files, type Lazy, parseExpression, type Scope } from "../../src/hcl/index.ts";

/** Files that answer with promises, as a snapshot may. */
export function diskFiles(cwd: string, home = "/home/nobody"): Files {
  const kind = (path: string) => {
    const stat = statSync(path, { throwIfNoEntry: false });
    return stat && (stat.isDirectory() ? "folder" : "file");
  };
  return {
    cwd,
    home,
    kind: async (path) => kind(path),
    read: async (path) => (kind(path) === "file" ? readFileSync(path) : undefined),
    list: async (path) => readdirSync(path),
    label: (path) => relative(cwd, path),
  };
}

export function run(source: string, variables: Record<string, Value | Lazy> = {}, more: Partial<Scope> = {}) {
  return evaluate(parseExpression(source, "a.hcl"), { variable: (name) => field(variables, name), ...more });
}
