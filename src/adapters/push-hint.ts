/** Says how to push a rescue file. A run that could not save its state has usually left its locks too. */
export function pushHint(id: string, command: readonly string[], file: string): string {
  const push = ["stackctl", "exec", id, "--", ...command, file].map(shellWord).join(" ");
  return `once the backend takes writes and no run is at work on it, run \`stackctl unlock ${id}\` and \`${push}\``;
}

export function shellWord(word: string): string {
  return /^[\w/.@+-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}
