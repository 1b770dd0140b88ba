import { expect, test } from "vitest";
import { markdown } from "../../bench/markdown.ts";
import { judge, runRace } from "../../bench/race.ts";

test("contenders take turns after any warm-up, and are judged by their medians", async () => {
  const times = { a: [99, 1, 9, 2, 4], b: [6, 6, 5, 50] };
  const order: string[] = [];
  const meter = {
    async run({ cwd }: { cwd: string }) {
      order.push(cwd);
      return { wall: times[cwd as "a" | "b"].shift()!, cpu: 1, memory: 50, total: 80, processes: 0 };
    },
  };
  const contender = (name: string) => ({ name, command: () => ({ cwd: name, argv: ["true"] as const }) });
  const contenders = [{ ...contender("a"), warmUp: true }, contender("b")];
  const medians = await runRace({ contenders, targets: [] }, meter, 4);
  expect(order.join("")).toBe("aabababab");

  const ratio = { of: "b", to: "a", measure: "wall" } as const;
  const findings = [judge({ ...ratio, atLeast: 2 }, medians), judge({ ...ratio, atMost: 1.5 }, medians)];
  const text = markdown([{ row: "r", runs: 4, medians, findings }]);
  expect(text).toContain("| `r` | time: b ÷ a | 2.00 | at least 2 | yes |");
  expect(text).toContain("| `r` | time: b ÷ a | 2.00 | at most 1.5 | **no** |");
  expect(text).toContain("| b | 6.00 s (2.00×) | 1.00 s (1.00×) | 50 MB (1.00×) | 80 MB (1.00×) | 0 |");
});
