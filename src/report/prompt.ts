import { createInterface } from "node:readline";
import { colorsFor, isClosed, type Screen, write } from "./screen.ts";
import { plain } from "./text.ts";

/** The terminal stays in its ordinary mode, so that it edits the line itself and Ctrl-C is a real SIGINT. */
function readLine(screen: Screen, signal: AbortSignal): Promise<string | undefined> {
  if (signal.aborted || !screen.stdin.readable || isClosed(screen.stderr)) return Promise.resolve(undefined);
  return new Promise((resolve) => {
    const reader = createInterface({ input: screen.stdin, terminal: false, signal });
    // A terminal that has gone fails the read with EIO.
    reader.once("error", () => reader.close());
    reader.once("close", () => resolve(undefined));
    reader.once("line", (line) => {
      resolve(line);
      reader.close();
    });
  });
}

/** Anything but "yes" or "y" is no, and so are the end of input and an abort. */
export async function askYes(question: string, screen: Screen, signal: AbortSignal): Promise<boolean> {
  const colors = colorsFor(screen, screen.stderr);
  await write(screen.stderr, `${colors.bold(plain(question))} Type "yes" to go on: `);
  const answer = await readLine(screen, signal);
  if (answer === undefined) await write(screen.stderr, "\n");
  return /^y(es)?$/i.test(answer?.trim() ?? "");
}

export async function askLine(question: string, screen: Screen, signal: AbortSignal): Promise<string | undefined> {
  await write(screen.stderr, `${colorsFor(screen, screen.stderr).bold(plain(question))} `);
  const answer = await readLine(screen, signal);
  if (answer === undefined) await write(screen.stderr, "\n");
  return answer?.trim();
}
