import { failure } from "../../core/diagnostics.ts";

/** These would point Pulumi at another stack, folder or key than the one that stackctl locks, or print its secrets. */
const RESERVED = /^(-[sC]|--(stack|cwd|config-file|secrets-provider|event-log|show-secrets|preview-only|remove)(=|$))/;
/** With these, an update leaves part of the program unapplied, or applies other values than the stack's inputs. */
const NARROWING = /^(-[tcx]|--(target|target-replace|exclude|exclude-protected|config)(=|$))/;
/** `pulumi preview` doesn't take it. */
const UPDATE_ONLY = /^--continue-on-error(=|$)/;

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

export function forPreview(args: readonly string[]): string[] {
  return args.filter((arg) => !UPDATE_ONLY.test(arg));
}
