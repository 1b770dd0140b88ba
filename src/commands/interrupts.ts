import { closeSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { isatty } from "node:tty";
import { Cancelled } from "../core/diagnostics.ts";

/** A wrapper such as npx passes on the Ctrl-C that the terminal has already sent us. */
const ECHO_MS = 100;
/** After a kill, how long locks and receipts may take. */
const GRACE_MS = 3000;

/** Turns signals into the engine's two levels: the first asks, the second kills. */
export class Interrupts {
  readonly #interrupt = new AbortController();
  readonly #kill = new AbortController();
  readonly signals = { interrupt: this.#interrupt.signal, kill: this.#kill.signal };
  /** Set by the first interrupt. */
  exitCode?: 130 | 143;
  /** When someone first asked us to stop. */
  #firstAt?: number;
  #patient = false;

  constructor() {
    process.on("SIGINT", () => this.#signalled(130));
    process.on("SIGTERM", () => this.#signalled(143));
    process.on("SIGHUP", () => this.#ask(143));
    outliveOutput();
  }

  /** Makes a closed pipe or terminal an interrupt. Nobody meant it as one, so it does not count towards a kill. */
  watchOutput(): void {
    for (const stream of [process.stdout, process.stderr]) stream.on("error", () => this.#ask(143));
  }

  /** From now on there is something to lose, so an interrupt waits for the work to end. */
  bePatient(): void {
    this.#patient = true;
  }

  /** For a command that has the terminal: it gets Ctrl-C by itself, and is waited for however often that comes. */
  standBy(): void {
    this.#patient = true;
    this.#firstAt = Number.POSITIVE_INFINITY;
  }

  /** Rejects when the work should be waited for no longer. */
  abandoned(): Promise<never> {
    return new Promise((_, reject) => {
      const abandon = (): void => reject(new Cancelled());
      this.signals.interrupt.addEventListener("abort", () => this.#patient || abandon());
      this.signals.kill.addEventListener("abort", () => setTimeout(GRACE_MS).then(abandon));
    });
  }

  #signalled(exitCode: 130 | 143): void {
    this.#firstAt ??= performance.now();
    if (performance.now() - this.#firstAt > ECHO_MS) this.#kill.abort();
    this.#ask(exitCode);
  }

  #ask(exitCode: 130 | 143): void {
    this.exitCode ??= exitCode;
    this.#interrupt.abort();
  }
}

/** Keeps a terminal that has hung up, or a full disk under standard output, from ending us on the spot. */
function outliveOutput(): void {
  let lost = false;
  // oclif's listener throws on anything but a closed pipe.
  process.stdout.removeAllListeners("error").on("error", ({ code }: NodeJS.ErrnoException) => {
    if (code === "EPIPE" || lost) return;
    lost = true;
    process.stderr.write(`stackctl: its output could not be written (${code})\n`);
  });
  const terminals = [0, 1, 2].filter(isatty);
  process.once("exit", (exitCode) => {
    if (lost && (exitCode === 0 || exitCode === 2)) process.exitCode = 1;
    // Node restores a terminal's settings as it exits. If that has hung up, it aborts and dumps its memory instead.
    for (const descriptor of terminals) if (!isatty(descriptor)) closeSync(descriptor);
  });
}
