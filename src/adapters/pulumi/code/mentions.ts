import { Expressions } from "./expressions.ts";
import { ANY, withSettings } from "./patterns.ts";

/** What a program does with a path. `mention` is any other use of a text that looks like one. */
export type Use = "archive" | "context" | "read" | "write" | "import" | "search" | "mention";

export interface Mention {
  readonly use: Use;
  /** A path with wildcards (see `patterns.ts`). It is relative to the program's folder, or to an importing file. */
  readonly pattern: string;
}

/** A bundle holds all of its libraries' strings, and reading it would take long. */
const LARGEST_FILE_READ = 512 * 1024;

const names = (list: string): RegExp => new RegExp(`^(${list.trim().split(/\s+/).join("|")})$`);

/** Each use, with the functions that take the path as their first argument, or the methods called on it. */
const USES: readonly (readonly [Use, RegExp])[] = [
  ["archive", names("FileArchive NewFileArchive")],
  [
    "read",
    names(`
      FileAsset NewFileAsset readFile readFileSync readdir readdirSync createReadStream cpSync copyFileSync
      open listdir scandir walk glob rglob iterdir read_text read_bytes copytree load_dotenv
      ReadFile ReadDir Open Walk WalkDir Glob ReadAllText ReadAllBytes GetFiles EnumerateFiles readString readAllBytes`),
  ],
  [
    "write",
    names(`
      writeFile writeFileSync appendFile appendFileSync createWriteStream mkdir mkdirSync makedirs write_text write_bytes
      WriteFile Create MkdirAll WriteAllText WriteAllBytes writeString`),
  ],
];

/** The paths that a program's file names, in any of Pulumi's languages. */
export function mentionsIn(code: string, file: string): Mention[] {
  if (code.length > LARGEST_FILE_READ) return [];
  const expressions = new Expressions(code, file);
  const starts = [...expressions.tokens.keys()].filter((index) => startsValue(expressions, index));
  // A path that is only the base of a longer one is not read whole.
  const parts = new Set(starts.flatMap((start) => expressions.at(start).parts));
  const mentions = starts.flatMap((start) => {
    const patterns = parts.has(start) ? [] : expressions.at(start).values.filter((value) => !value.startsWith(ANY));
    return patterns.map((pattern) => ({ use: useAt(expressions, start), pattern }));
  });
  return [...new Map(mentions.map((mention) => [`${mention.use} ${mention.pattern}`, mention])).values()];
}

function startsValue(expressions: Expressions, index: number): boolean {
  const { kind } = expressions.tokens[index] ?? {};
  if (kind === "mark") {
    // A parenthesis after a name or a bracket holds arguments.
    return expressions.text(index) === "(" && /^[=(,:[]$/.test(expressions.text(index - 1));
  }
  if (/^(\.|new)$/.test(expressions.text(index - 1))) return false;
  const isLabel = /^:?=$|^:$/.test(expressions.text(index + 1)) && expressions.text(index - 1) !== "?";
  return !isLabel && expressions.assignedAt(index) === undefined;
}

function useAt(expressions: Expressions, start: number): Use {
  const text = (index: number): string => expressions.text(index);
  const named = (name: string): Use | undefined => USES.find(([, pattern]) => pattern.test(name))?.[0];
  const { end } = expressions.at(start);
  const method = text(end) === "." ? text(end + 1) : "";
  if (method === "open" && opensToWrite(expressions, end + 2, end + 3)) return "write";
  if (method !== "") return named(method) ?? "mention";
  if (/^(from|import)$/.test(text(start - 1))) return "import";

  const label = /^[=:]$/.test(text(start - 1)) ? (expressions.tokens[start - 2]?.text ?? "") : undefined;
  if (label?.toLowerCase() === "context") return "context";
  const open = expressions.opening[start] ?? -1;
  if (text(open) !== "(") return "mention";
  const callee = text(open - 1);
  if (/^(require|import)$/.test(callee) && text(open - 2) !== ".") return "import";
  if (callee === "addsitedir" || (/^(insert|append)$/.test(callee) && text(open - 3) === "path")) return "search";
  if (start !== open + 1 && !(label !== undefined && start === open + 3)) return "mention";
  return callee === "open" && opensToWrite(expressions, open, end) ? "write" : (named(callee) ?? "mention");
}

function opensToWrite({ tokens, opening }: Expressions, open: number, from: number): boolean {
  const isMode = (index: number): boolean =>
    opening[index] === open && tokens[index]?.kind === "string" && /^[wax][bt+]*$/.test(tokens[index].text);
  return [0, 1, 2, 3].some((step) => isMode(from + step));
}

/** The patterns of one use, with a wildcard for each config value in them. */
export function patternsFor(wanted: Use, mentions: readonly Mention[]): string[] {
  return mentions.flatMap(({ use, pattern }) => (use === wanted ? withSettings(pattern, () => ANY) : []));
}
