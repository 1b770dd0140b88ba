import { Document, type Node, Pair, Scalar, type ScalarTag, YAMLMap, YAMLSeq } from "yaml";
import { isList, isMap, Numeral, type Value } from "../../core/values.ts";
import type { Formula, Template } from "../symbolic/term.ts";
import type { Entry } from "./layers.ts";
import { settingText } from "./print.ts";

const ORDER = ["version", "project", "aws", "google", "azure", "state", "vars", "defaults", "templates", "stacks"];
const SHORT_LINE = /^[ -~]{0,80}$/;

/** Writes a number as its own digits. */
const NUMERAL: ScalarTag = {
  tag: "tag:yaml.org,2002:float",
  default: true,
  identify: (value) => value instanceof Numeral,
  resolve: (text) => new Numeral(text),
  stringify: ({ value }) => (value as Numeral).json,
};

export function layerText(entries: readonly Entry[]): string {
  const top = new YAMLMap();
  const rank = ({ path }: Entry): number => ORDER.indexOf(path[0] ?? "");
  for (const { path, value, tag } of entries.toSorted((a, b) => rank(a) - rank(b))) {
    const parent = path.slice(0, -1).reduce(childMap, top);
    const node = nodeOf(value);
    node.tag = tag;
    parent.items.push(new Pair(stringNode(path.at(-1) as string), node));
  }
  if (top.items.length === 0) return "# All of this environment comes from the layers above.\n";
  for (const { key } of top.items.slice(1)) (key as Scalar).spaceBefore = top.get(key) instanceof YAMLMap;
  const document = new Document(undefined, { customTags: (tags) => [NUMERAL, ...tags] });
  document.contents = top;
  return document.toString({ lineWidth: 0, flowCollectionPadding: false, doubleQuotedAsJSON: true });
}

function childMap(parent: YAMLMap, key: string): YAMLMap {
  const existing = parent.get(key);
  if (existing instanceof YAMLMap) return existing;
  const child = new YAMLMap();
  parent.items.push(new Pair(stringNode(key), child));
  return child;
}

/** Quotes what wouldn't read back the same: `<<` is a merge key, and a block can't hold every kind of white space. */
function stringNode(text: string): Scalar {
  const quoted = text === "<<" || /^\s*$|^\s*\n|\n\s+$|[^\P{C}\n\t]|[\u2028\u2029]/u.test(text);
  const type = quoted ? Scalar.QUOTE_DOUBLE : text.includes("\n") ? Scalar.BLOCK_LITERAL : undefined;
  return Object.assign(new Scalar(text), { type });
}

function nodeOf(term: Value): Node {
  if (isMap(term)) {
    return Object.assign(new YAMLMap(), {
      items: Object.entries(term).map(([key, item]) => new Pair(stringNode(key), nodeOf(item))),
    });
  }
  if (isList(term)) {
    const words = term.map((item) => (item instanceof Numeral ? item.json : item));
    const flow = words.every((word) => typeof word === "string") && SHORT_LINE.test(words.join(", "));
    return Object.assign(new YAMLSeq(), { items: term.map(nodeOf), flow });
  }
  if (term === null || typeof term === "boolean" || term instanceof Numeral) return new Scalar(term);
  return stringNode(settingText(term as string | Formula | Template));
}
