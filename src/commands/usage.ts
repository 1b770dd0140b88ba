import { type Failure, failure, nearest } from "../core/diagnostics.ts";

/** What oclif's parser threw, as a diagnostic. */
export function usageFailure(thrown: Error, command: string, flags: readonly string[]): Failure {
  const help = `see \`stackctl ${command} --help\``;
  const [unknown] = "flags" in thrown && Array.isArray(thrown.flags) ? (thrown.flags as string[]) : [];
  if (unknown === undefined) {
    return failure("usage", thrown.message.replace(/\s*See more help with --help/, "").trim(), { hint: help });
  }
  const [name = ""] = unknown.split("=");
  const near = nearest(name.replace(/^-+/, ""), flags);
  return failure("unknown-flag", `${command} has no flag ${name}`, {
    hint: near ? `did you mean --${near}?` : `${help}; arguments for the tool go after --`,
  });
}

/** oclif takes all the words before the first flag as the command's id, joined by colons. */
export function unknownCommand(id: string, commands: readonly string[]): Failure {
  const [first = "", second = ""] = id.split(":");
  const typed = commands.some((name) => name.startsWith(`${first} `)) ? `${first} ${second}` : first;
  const near = nearest(typed, commands) ?? nearest(`${first} ${second}`, commands);
  return failure("unknown-command", `there is no command "${typed}"`, {
    hint: near ? `did you mean \`stackctl ${near}\`?` : "see `stackctl --help`",
  });
}
