/** Options that say how to connect or what to print. Any other may change what is done. */
const HARMLESS_OPTION =
  /^(-(v+|[Db]|[fTu].*)|--(verbose|diff|forks|timeout|user|become(-user|-method)?|private-key|key-file|flush-cache|force-handlers|vault-id|(vault|become|connection)-password-file|(ssh|scp|sftp)-(common|extra)-args)(=.*)?)$/s;
const PRINTING_OR_PACE = /^(-v+|-D|--verbose|--diff|-[fT]\d+|--(forks|timeout)=\d+)$/;
const PACE_WITH_VALUE = /^(-[fT]|--forks|--timeout)$/;

/** Whether what followed `--` leaves the work as the stack defines it. */
export function isComplete(args: readonly string[]): boolean {
  return args.every((arg) => !arg.startsWith("-") || HARMLESS_OPTION.test(arg));
}

/** The arguments that an approval must hold: all but those that only say what to print or how fast to go. */
export function steeringArguments(args: readonly string[]): string[] {
  const isPace = (arg: string | undefined): boolean => PACE_WITH_VALUE.test(arg ?? "");
  return args.filter((arg, index) => !PRINTING_OR_PACE.test(arg) && !isPace(arg) && !isPace(args[index - 1]));
}
