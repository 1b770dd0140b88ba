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
