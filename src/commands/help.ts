import { Help } from "@oclif/core/help";

/** oclif would compile each description as a template. Ours are plain text. */
export class PlainHelp extends Help {
  override render = (text: string): string => text;
}
