import { plain } from "../text.ts";

/** HTML or SVG that we wrote. Any other value put into a template is text, and is escaped. */
export class Markup {
  constructor(readonly text: string) {}
}

export type Content = Markup | string | number | false | undefined | readonly Content[];

const ENTITIES: Readonly<Record<string, string>> = {
  "&": "&amp;",
  "<": "&lt;",
  ">": "&gt;",
  '"': "&quot;",
  "'": "&#39;",
};

function render(content: Content): string {
  if (content instanceof Markup) return content.text;
  if (content === false || content === undefined) return "";
  if (typeof content === "object") return content.map(render).join("");
  // XML can't represent U+FFFE and U+FFFF, so they are replaced.
  return plain(String(content)).replace(/[&<>"'\ufffe\uffff]/g, (character) => ENTITIES[character] ?? "\ufffd");
}

export function html(strings: TemplateStringsArray, ...values: readonly Content[]): Markup {
  return new Markup(strings.map((part, index) => part + render(values[index])).join(""));
}
