/** What an error is called: the code of a system error, else its name. */
export function errorName(thrown: unknown): string {
  if (!(thrown instanceof Error)) return "";
  return "code" in thrown && typeof thrown.code === "string" ? thrown.code : thrown.name;
}

/** A `catch` handler that turns the expected errors into an answer, and lets all others through. */
export function onError<const T>(names: readonly string[], answer: T): (thrown: unknown) => T {
  return (thrown) => {
    if (names.includes(errorName(thrown))) return answer;
    throw thrown;
  };
}

/** Makes an optional write, and returns false if a full disk or a read-only folder prevents it. */
export function ifWritable(write: () => void): boolean {
  try {
    write();
    return true;
  } catch (thrown) {
    if (thrown instanceof Error && "syscall" in thrown) return false;
    throw thrown;
  }
}

/** Like `onError`, for synchronous work. */
export function orOnError<T, const U>(names: readonly string[], answer: U, work: () => T): T | U {
  try {
    return work();
  } catch (thrown) {
    return onError(names, answer)(thrown);
  }
}

/** The result of some work, or undefined if it throws. Use it where the cause doesn't matter, or must not be shown. */
export function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
