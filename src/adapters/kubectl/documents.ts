import type { Scalar, YAMLMap } from "yaml";
import { isAlias, isMap as isMapNode, isScalar, isSeq, LineCounter, type ParsedNode, parseAllDocuments } from "yaml";
import { type Failure, failure, type Position } from "../../core/diagnostics.ts";
import { isList, isMap, textOf, type Value, type ValuePath } from "../../core/values.ts";
import { resolveScalar } from "./scalars.ts";

const MAX_DEPTH = 200;
const MAX_ALIASED_VALUES = 1_000_000;

export const INPUT_MARK = "${inputs.";

/** A string that may name inputs. */
export interface Template {
  readonly text: string;
  readonly at: Position;
  /** Where it stands in its document, and in the file's text. */
  readonly path: ValuePath;
  readonly range: readonly [start: number, end: number];
}

export interface YamlDocument {
  readonly value: Value;
  readonly at: Position;
  readonly templates: readonly Template[];
}

/** Reads YAML or JSON as kubectl does, leaving out empty documents. `file` is for messages. */
export function parseDocuments(text: string, file: string): YamlDocument[] {
  const lineCounter = new LineCounter();
  const positionAt = (offset: number): Position => {
    const { line, col } = lineCounter.linePos(offset);
    return { file, line, column: col };
  };
  const refuse = (offset: number, message: string, hint?: string): Failure =>
    failure("bad-manifest", message, { at: positionAt(offset), hint });
  const tooDeep = (offset: number): Failure => refuse(offset, `values are nested more than ${MAX_DEPTH} deep`);
  let aliased = 0;

  const convertDocument = (root: ParsedNode): YamlDocument => {
    const anchors = new Map<string, { value: Value; size: number; height: number }>();
    const templates: Template[] = [];
    let size = 0;
    let deepest = 0;

    const convert = (node: ParsedNode | null, path: ValuePath): Value => {
      if (node === null) return null;
      const [start] = node.range;
      if (path.length > MAX_DEPTH) throw tooDeep(start);
      if (isAlias(node)) {
        const anchor = anchors.get(node.source);
        if (!anchor) throw refuse(start, `the alias *${node.source} has no finished anchor before it`);
        size += anchor.size;
        aliased += anchor.size;
        deepest = Math.max(deepest, path.length + anchor.height);
        if (deepest > MAX_DEPTH) throw tooDeep(start);
        if (aliased > MAX_ALIASED_VALUES) throw refuse(start, `aliases expand to over ${MAX_ALIASED_VALUES} values`);
        return anchor.value;
      }
      const before = { size: size++, deepest };
      deepest = path.length;
      let value: Value;
      if (isSeq(node)) value = node.items.map((item, index) => convert(item, [...path, index]));
      else value = isMapNode(node) ? convertMap(node, path) : convertScalar(node, path);
      if (node.anchor) anchors.set(node.anchor, { value, size: size - before.size, height: deepest - path.length });
      deepest = Math.max(deepest, before.deepest);
      return value;
    };

    const convertScalar = (node: Scalar.Parsed, path: ValuePath): Value => {
      const [start, end] = node.range;
      const { source, tag } = node;
      // A long string counts as many values, since an alias repeats it all.
      size += source.length >> 6;
      if (source.includes(INPUT_MARK))
        templates.push({ text: source, at: positionAt(start), path, range: [start, end] });
      if (tag === "tag:yaml.org,2002:binary") return Buffer.from(source, "base64").toString();
      const typed = tag === undefined ? node.type === "PLAIN" : /:(int|float|bool|null)$/.test(tag);
      const value = typed ? resolveScalar(source) : source;
      if (value === undefined) throw refuse(start, `Kubernetes has no number ${source}`, "quote it, if it is text");
      return value;
    };

    const convertMap = (node: YAMLMap.Parsed, path: ValuePath): Value => {
      const entries = new Map<string, Value>();
      const written = new Set<string>();
      for (const pair of node.items) {
        const [start] = pair.key.range;
        if (isScalar(pair.key) && pair.key.type === "PLAIN" && pair.key.source === "<<") {
          const merged = convert(pair.value, path);
          // In kubectl a merge goes over the keys above it, which the YAML specification has the other way round.
          for (const map of isList(merged) ? merged.toReversed() : [merged]) {
            if (!isMap(map)) throw refuse(start, "<< merges only maps");
            for (const [key, value] of Object.entries(map)) entries.set(key, value);
          }
          continue;
        }
        const key = textOf(convert(pair.key, path));
        if (key === undefined) throw refuse(start, "a key must be text", "quote a value that starts with { or [");
        if (key.includes(INPUT_MARK)) {
          throw refuse(start, "an input can stand in a value, but not in a key", "pass the whole map as one input");
        }
        if (written.has(key)) throw refuse(start, `the key "${key}" is set twice`, "is a --- missing above it?");
        written.add(key);
        entries.set(key, convert(pair.value, [...path, key]));
      }
      return Object.fromEntries(entries);
    };

    return { value: convert(root, []), at: positionAt(root.range[0]), templates };
  };

  const options = { schema: "failsafe", lineCounter, prettyErrors: false, uniqueKeys: false } as const;
  return parseAllDocuments(text, options).flatMap(({ errors: [problem], contents }) => {
    if (problem?.code === "RESOURCE_EXHAUSTION") throw tooDeep(problem.pos[0]);
    if (problem) {
      const hint = text.includes(INPUT_MARK) ? 'inside [ ] or { }, an input needs quotes: "${inputs.NAME}"' : undefined;
      throw refuse(problem.pos[0], `this is not valid YAML: ${problem.message}`, hint);
    }
    const document = contents && convertDocument(contents);
    return document === null || document.value === null ? [] : [document];
  });
}
