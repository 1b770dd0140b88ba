import { basename, join, relative, resolve } from "node:path";
import picomatch from "picomatch";
import { type Failure, failure } from "../core/diagnostics.ts";
import { type Graph, reversed } from "../graph/graph.ts";
import { contains } from "../host/files.ts";

/** What a filter may ask of the repository's units. An id is a unit's folder, from `root`. */
export interface Filterable {
  readonly root: string;
  readonly cwd: string;
  source(id: string): Promise<string>;
  /** The files that its configuration reads, from `root`. */
  reading(id: string): Promise<readonly string[]>;
  /** These units and all that they depend on. With none given, the whole repository. */
  graph(ids?: readonly string[]): Promise<Graph>;
  /** Those of these units that differ from the merge base with a ref. */
  changed(ids: readonly string[], ref: string): Promise<readonly string[]>;
}

/** Narrows a list of units. A graph expression may also add to it. */
type Term = (ids: readonly string[]) => Promise<readonly string[]>;

const LONGEST = 1024;
/** Matching time grows exponentially with the number of wildcards. */
const MOST_WILDCARDS = 8;
/** `2...^TARGET...1`: dependents, without the target itself, and dependencies, each to a depth. */
const GRAPH = /^(?:(\d*)(\.\.\.))?\s*(\^)?\s*(\{.*\}|\[.*\]|.*?)\s*(?:(\.\.\.)(\d*))?$/s;

/** The units that Terragrunt's `--filter` queries choose from `ids`. Queries add up, and wholly negative ones subtract. */
export async function applyFilters(
  queries: readonly string[],
  ids: readonly string[],
  units: Filterable,
): Promise<string[]> {
  const filters = queries.map((query) => {
    if (query.length > LONGEST) throw badFilter(query, `it has more than ${LONGEST} characters`);
    const parts = query.split("|").map((part) => part.trim());
    const terms = parts.map((part) => termOf(part, units, (why) => badFilter(query, why)));
    const apply: Term = (from) =>
      terms.reduce<ReturnType<Term>>((left, term) => left.then(term), Promise.resolve(from));
    return { apply, subtracts: parts.every((part) => part.startsWith("!")) };
  });
  const adding = filters.filter(({ subtracts }) => !subtracts);
  const chosen = adding.length === 0 ? ids : (await Promise.all(adding.map(({ apply }) => apply(ids)))).flat();
  const all = [...new Set(chosen)];
  const left = await Promise.all(filters.flatMap(({ subtracts, apply }) => (subtracts ? apply(all) : [])));
  const kept = left.map((some) => new Set(some));
  return all.filter((id) => kept.every((some) => some.has(id)));
}

function termOf(text: string, units: Filterable, refuse: (why: string) => Failure): Term {
  if (text.startsWith("!")) {
    const inner = termOf(text.slice(1).trim(), units, refuse);
    return async (ids) => {
      const matched = new Set(await inner(ids));
      return ids.filter((id) => !matched.has(id));
    };
  }
  const [, upDepth, up, withoutTarget, body = "", down, downDepth] = GRAPH.exec(text) ?? [];
  if (!up && !down && !withoutTarget) return targetOf(body, units, refuse);
  const target = termOf(body, units, refuse);
  return async (ids) => {
    const targets = await target(ids);
    const dependents = up ? within(reversed(await units.graph()), targets, upDepth) : [];
    const dependencies = down ? within(await units.graph(targets), targets, downDepth) : [];
    return [...new Set([...(withoutTarget ? [] : targets), ...dependents, ...dependencies])];
  };
}

function targetOf(text: string, units: Filterable, refuse: (why: string) => Failure): Term {
  const { root, cwd } = units;
  const where =
    (test: (id: string) => boolean | Promise<boolean>): Term =>
    async (ids) => {
      const verdicts = await Promise.all(ids.map(test));
      return ids.filter((_, index) => verdicts[index]);
    };
  const glob = (pattern: string): ((text: string) => boolean) => {
    if ((pattern.match(/\*+|\{/g)?.length ?? 0) > MOST_WILDCARDS)
      throw refuse(`it has more than ${MOST_WILDCARDS} wildcards`);
    const matches = picomatch(pattern, { dot: true, strictSlashes: true });
    return (candidate) => candidate === pattern || matches(candidate);
  };
  const pathGlob = (pattern: string): ((path: string) => boolean) => {
    const matches = glob(relative(cwd, resolve(cwd, pattern)) || ".");
    return (path) => matches(relative(cwd, join(root, path)) || ".");
  };

  const [, from, to] = /^\[\s*(.+?)(?:\.\.\.(.+?))?\s*\]$/.exec(text) ?? [];
  if (from !== undefined) {
    if (to !== undefined && to !== "HEAD")
      throw refuse(`it compares with ${to}, and a run works on the files that are checked out`);
    return (ids) => units.changed(ids, from);
  }
  const braced = /^\{(.+)\}$/s.exec(text)?.[1];
  if (braced !== undefined) return where(pathGlob(braced.trim()));
  if (text === "" || /[!{}[\]^]/.test(text)) throw refuse("it has an empty part, or a bracket out of place");
  const [, key, value = text] = /^(\w+)\s*=\s*(.+)$/s.exec(text) ?? [];
  switch (key ?? (text.includes("/") || /^\.\.?$/.test(text) ? "path" : "name")) {
    case "path":
      return where(pathGlob(value));
    case "name": {
      const matches = glob(value);
      return where((id) => matches(basename(join(root, id))));
    }
    case "source": {
      const matches = glob(value.replaceAll("/", "\0"));
      return where(async (id) => matches((await units.source(id)).replaceAll("/", "\0")));
    }
    case "reading": {
      const matches = pathGlob(value);
      return where(async (id) => (await units.reading(id)).some(matches));
    }
    case "type":
      if (value === "unit") return where(() => true);
      throw refuse("only units run: choose those of a stack by their path, as in ./app/.terragrunt-stack/**");
    case "external":
      if (value !== "true" && value !== "false") throw refuse("external is true or false");
      return where((id) => contains(cwd, join(root, id)) !== (value === "true"));
    default:
      throw refuse(`there is no attribute "${key}"`);
  }
}

/** What these nodes lead to, in at most that many steps. */
function within(graph: Graph, start: readonly string[], depth: string | undefined): string[] {
  const found = new Set<string>();
  for (let level = start, left = Number(depth) || Infinity; level.length > 0 && left > 0; left--) {
    level = [...new Set(level.flatMap((id) => graph.get(id) ?? []))].filter((id) => !found.has(id));
    for (const id of level) found.add(id);
  }
  return [...found];
}

function badFilter(query: string, why: string): Failure {
  return failure("bad-selector", `${JSON.stringify(query.slice(0, 80))} is not a filter: ${why}`, {
    hint: "use a name, a path such as ./prod/**, name=, source=, reading= or [main], with !, | and ... as in Terragrunt",
  });
}
