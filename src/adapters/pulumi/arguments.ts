import { failure } from "../../core/diagnostics.ts";

/** These would point Pulumi at another stack, folder or key than the one that stackctl locks, or print its secrets. */
const RESERVED = /^(-[sC]|--(stack|cwd|config-file|secrets-provider|event-log|show-secrets|preview-only|remove)(=|$))/;
/** With these, an update leaves part of the program unapplied, or applies other values than the stack's inputs. */
const NARROWING = /^(-[tcx]|--(target|target-replace|exclude|exclude-protected|config)(=|$))/;
/** `pulumi preview` doesn't take it. */
const UPDATE_ONLY = /^--continue-on-error(=|$)/;

/** The effect of these shows in a preview, or they only set speed or output. The first group takes a value. */
const SEEN =
  /^(?:(-[tpvm]|--(?:target|replace|target-replace|exclude|parallel|verbose|message))|--(?:diff|target-dependents|exclude-dependents|exclude-protected|(?:show|suppress)-[\w-]+))(=.*)?$/s;

export function checkArguments(args: readonly string[]): void {
  const reserved = args.find((arg) => RESERVED.test(arg));
  if (reserved === undefined) return;
  throw failure("reserved-argument", `${reserved.split("=")[0]} can't be passed on to Pulumi`, {
    hint: "use the stack's pulumi settings, or run the command yourself with `stackctl exec`",
  });
}

export function narrows(args: readonly string[]): boolean {
  return args.some((arg) => NARROWING.test(arg));
}

/** A refresh fails on a target that is yet to be created. */
export function refreshFlags(args: readonly string[]): string[] {
  return args.some((arg) => /^(-t|--target(=|$))/.test(arg)) ? [] : ["--refresh"];
}

/** The arguments that may steer an update without showing in its preview. */
export function unseenArguments(args: readonly string[]): string[] {
  const unseen: string[] = [];
  for (let index = 0; index < args.length; index++) {
    const [seen, takesValue, value] = SEEN.exec(args[index] ?? "") ?? [];
    if (seen === undefined) unseen.push(...args.slice(index, index + 1));
    else if (takesValue !== undefined && value === undefined) index++;
  }
  return unseen;
}

export function forPreview(args: readonly string[]): string[] {
  return args.filter((arg) => !UPDATE_ONLY.test(arg));
}
