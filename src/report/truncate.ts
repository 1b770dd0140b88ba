// This is not in text.ts, which every command loads, because string-width takes as long to load as Node does.
import stringWidth from "string-width";

/** Cuts uncoloured text to a display width. */
export function truncate(text: string, width: number): string {
  if (text.length <= width * 4 && stringWidth(text) <= width) return text;
  let kept = "";
  let used = 1;
  for (const character of text) {
    used += stringWidth(character);
    if (used > width) break;
    kept += character;
  }
  return `${kept}…`;
}
