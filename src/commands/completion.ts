import { readFile } from "node:fs/promises";
import * as Args from "@oclif/core/args";
import * as engine from "../engine/index.ts";
import { packageFile } from "../host/package.ts";
import { Base, type Parsed } from "./base.ts";
import type { Names } from "./candidates.ts";
import type { Invocation } from "./invocation.ts";

/** Each script calls back with the words typed so far after `--`, so it never falls behind the commands. */
export class Completion extends Base<typeof Completion> {
  static override summary = "Print the script that makes Tab complete in your shell.";
  static override description = "It completes commands, flags, stack ids, environments and error codes.";
  static override examples = [
    'eval "$(stackctl completion bash)"',
    'eval "$(stackctl completion zsh)"',
    "stackctl completion fish > ~/.config/fish/completions/stackctl.fish",
  ];
  static override args = {
    shell: Args.string({
      description: "Your shell.",
      options: ["bash", "zsh", "fish"],
      required: true,
      ignoreStdin: true,
    }),
  };
  protected override readonly passesArguments = true;

  protected async execute({ args }: Parsed<typeof Completion>, invocation: Invocation): Promise<number> {
    const words = invocation.toolArgs;
    if (words.length === 0) {
      await invocation.print(await readFile(packageFile(`assets/completion/${args.shell}`), "utf8"));
      return 0;
    }
    const { candidates } = await import("./candidates.ts");
    const found = await candidates(words, this.config, (dir) => namesIn(invocation, dir));
    await invocation.print(found.map(({ word, about }) => (about ? `${word}\t${about}\n` : `${word}\n`)).join(""));
    return 0;
  }
}

async function namesIn(invocation: Invocation, dir: string | undefined): Promise<Names> {
  if (dir !== undefined) await invocation.enter(dir);
  return engine.listNames(await invocation.open("offline"));
}
