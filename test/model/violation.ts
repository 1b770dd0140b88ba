type Rule =
  | "an apply stays within its approval"
  | "nothing exists twice"
  | "status is true"
  | "no secret is shown"
  | "an ordinary workflow is not refused"
  | "a run that succeeds has done its work"
  | "protect and the gate hold";

export function violation(rule: Rule, ...details: unknown[]): Error {
  const lines = details.map((one) => (typeof one === "string" ? one : JSON.stringify(one)));
  return new Error([`Broken: ${rule}`, ...lines].join("\n"));
}
