/** Masking shorter texts would garble ordinary output, and the gaps would give the secret away. */
export const SHORTEST = 4;

/** Lines of a secret YAML document, such as a kubeconfig, that hold no value and stand in many other documents. */
const SCAFFOLDING = /^(?:- )?[\w-]+:$|^(?:apiVersion|kind): [\w./]+$/;

const hex = (character: string, digits: number): string => character.charCodeAt(0).toString(16).padStart(digits, "0");
const json = (text: string): string => JSON.stringify(text).slice(1, -1);
const python = (text: string): string =>
  text.replace(/[\\\n\r\t]/g, json).replace(/\p{Cc}/gu, (character) => `\\x${hex(character, 2)}`);

/** The ways in which a program puts text between quotes. */
const QUOTINGS: readonly ((text: string) => string)[] = [
  json,
  // The JSON of Go, and that of Python.
  (text) => json(text).replace(/[<>&]/g, (character) => `\\u${hex(character, 4)}`),
  (text) => json(text).replace(/[\u0080-\uffff]/g, (character) => `\\u${hex(character, 4)}`),
  // HCL.
  (text) => json(text).replace(/([$%])\{/g, "$1$1{"),
  // Python escapes a single quote only where the text has a double one too.
  python,
  (text) => python(text).replaceAll("'", "\\'"),
  // YAML and SQL, and then a shell's two ways.
  (text) => text.replaceAll("'", "''"),
  (text) => text.replaceAll("'", "'\\''"),
  (text) => text.replaceAll("'", `'"'"'`),
];

/** Each round of quoting multiplies the forms to search for, so a long text gets fewer. */
function roundsFor(text: string): number {
  if (text.length <= 256) return 3;
  return text.length <= 16_384 ? 2 : 1;
}

/** A quoted value is often part of a message that is quoted in its turn. */
function quotedForms(text: string, rounds: number): string[] {
  if (!/[^ -~]|["'\\<>&{]/.test(text)) return [text];
  let forms = [text];
  for (let round = 0; round < rounds; round++) {
    forms = [...new Set(forms.flatMap((form) => [form, ...QUOTINGS.map((quote) => quote(form))]))];
  }
  return forms;
}

/** How a text may look when a tool prints it: indented line by line, quoted, or encoded. */
export function printedForms(text: string): string[] {
  const bytes = Buffer.from(text);
  const rounds = roundsFor(text);
  const lines = text
    .split("\n")
    .map((line) => line.trim())
    .filter((line) => !SCAFFOLDING.test(line) && line.length >= SHORTEST);
  // Inside a longer base64 text a secret may start at any of three alignments.
  const aligned = [0, 1, 2]
    .map((skip) => bytes.subarray(skip, bytes.length - ((bytes.length - skip) % 3)).toString("base64"))
    .filter((form) => form.length >= 2 * SHORTEST);
  return [
    ...quotedForms(text, rounds),
    ...lines.flatMap((line) => quotedForms(line, rounds - 1)),
    encodeURIComponent(bytes.toString()),
    new URLSearchParams({ "": text }).toString().slice(1),
    bytes.toString("base64"),
    ...aligned,
  ].filter((form) => form.length >= SHORTEST);
}
