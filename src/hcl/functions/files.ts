import { join, resolve } from "node:path";
import { Failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import { field, type Value, type ValueMap } from "../../core/values.ts";
import { HclError, invalid } from "../errors.ts";
import { andThen, type Eventually } from "../eventually.ts";
import { pastLimit } from "../limits.ts";
import { parseTemplate } from "../parse/native.ts";
import type { Call, Files, HclFunction, Scope } from "../scope.ts";
import { setOf } from "../sets.ts";
import { type Expression, referencesOf } from "../syntax.ts";
import { DIGESTS } from "./crypto.ts";
import { define, type FunctionTable } from "./define.ts";
import { fromUtf8 } from "./encoding.ts";
import { matchingFiles } from "./glob.ts";

const DEEPEST_TEMPLATE = 64;

function filesOf({ scope }: Call): Files {
  if (scope.files === undefined) throw invalid("files can't be read here");
  return scope.files;
}

function withHome(path: string, call: Call): string {
  if (!path.startsWith("~")) return path;
  if (!/^~($|\/)/.test(path)) throw invalid("only your own home folder can be written with ~");
  return join(filesOf(call).home, path.slice(1)).replace(/(.)\/$/, "$1");
}

/** The absolute path that a function such as `file` means. */
export function pathIn(path: string, call: Call): string {
  return resolve(call.scope.dir ?? filesOf(call).cwd, withHome(path, call));
}

function read(path: string, call: Call): Eventually<Uint8Array> {
  const [files, file] = [filesOf(call), pathIn(path, call)];
  return andThen(files.read(file), (bytes) => {
    if (bytes === undefined) throw invalid(`there is no file ${files.label(file)}`);
    return bytes;
  });
}

function ofFile(work: (bytes: Uint8Array) => string): HclFunction {
  return define(["string"], ([path], call) => andThen(read(path, call), work));
}

/** By the name of the file, so that units which share a template parse it once. */
const parsed = new Map<string, { readonly text: string; readonly template: Expression }>();
const depths = new WeakMap<Scope, number>();

/** Bad syntax in a template is an error of the call, which `try` catches. */
function parse(read: () => Expression): Expression {
  try {
    return read();
  } catch (thrown) {
    const isSyntax = thrown instanceof Failure && thrown.diagnostics[0]?.code === "hcl-syntax";
    throw isSyntax ? new HclError(thrown.diagnostics) : thrown;
  }
}

function render(template: Expression, variables: ValueMap, call: Call): Eventually<Value> {
  const odd = Object.keys(variables).find((name) => !/^[\p{ID_Start}_][\p{ID_Continue}-]*$/u.test(name));
  if (odd !== undefined) throw invalid(`"${odd}" can't be the name of a template's variable`);
  const missing = referencesOf(template).find(({ steps }) => field(variables, steps[0] as string) === undefined);
  if (missing) {
    const related = [{ note: "the template is rendered here", at: call.at }];
    throw invalid(`the template is given no variable "${missing.steps[0]}"`, { at: missing.at, related });
  }
  const depth = (depths.get(call.scope) ?? 0) + 1;
  if (depth > DEEPEST_TEMPLATE) throw pastLimit("depth");
  const scope: Scope = {
    variable: (name) => field(variables, name),
    function: (name) => call.scope.function?.(name),
    files: call.scope.files,
    dir: call.scope.dir,
    symbolic: call.scope.symbolic,
  };
  depths.set(scope, depth);
  return call.evaluate(template, scope);
}

export const FILE_FUNCTIONS: FunctionTable = {
  ...Object.fromEntries(Object.entries(DIGESTS).map(([name, hash]) => [`file${name}`, ofFile(hash)])),
  abspath: define(["string"], ([path], call) => resolve(filesOf(call).cwd, path)),
  file: ofFile(fromUtf8),
  filebase64: ofFile((bytes) => Buffer.from(bytes).toString("base64")),
  fileexists: define(["string"], ([path], call) =>
    andThen(filesOf(call).kind(pathIn(path, call)), (kind) => {
      if (kind === "folder") throw invalid(`${path} is a folder, and not a file`);
      return kind === "file";
    }),
  ),
  fileset: define(["string", "string"], ([path, pattern], call) =>
    andThen(matchingFiles(filesOf(call), resolve(pathIn(".", call), path), pattern), setOf),
  ),
  pathexpand: define(["string"], ([path], call) => withHome(path, call)),
  templatefile: define(["string", "entries"], ([path, variables], call) =>
    andThen(read(path, call), (bytes) => {
      const [text, file] = [fromUtf8(bytes), filesOf(call).label(pathIn(path, call))];
      if (parsed.get(file)?.text !== text) parsed.delete(file);
      const { template } = cached(parsed, file, () => ({ text, template: parse(() => parseTemplate(text, file)) }));
      return render(template, variables, call);
    }),
  ),
  templatestring: define(["string", "entries"], ([text, variables], call) => {
    const template = parse(() => parseTemplate(text, call.at.file, call.at));
    return render(template, variables, call);
  }),
};
