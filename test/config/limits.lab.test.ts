import { fileURLToPath } from "node:url";
import { execa } from "execa";
import { expect, test } from "vitest";
import { tempDir } from "../support/lab.ts";

test("input past each limit is refused, and large input below them works, in 512 MB", async () => {
  const child = fileURLToPath(new URL("limits-child.ts", import.meta.url));
  const { stdout } = await execa(process.execPath, ["--max-old-space-size=512", "--import=tsx", child, tempDir()], {
    timeout: 240_000,
  });
  const past = (limit) => `limit-exceeded: ${limit}`;
  const [deep, large] = [past("100 levels"), past("1,000,000 entries, or 16 MB of text")];
  expect(JSON.parse(stdout)).toEqual({
    "file size": past("8 MiB"),
    "file tokens": past("2,000,000 YAML tokens"),
    "flow nesting": deep,
    "block nesting": deep,
    "alias expansion": past("1,000,000 entries"),
    "alias nesting": deep,
    "import depth": past("32 levels"),
    "expression length": past("10,000 characters"),
    "expression brackets": deep,
    "expression chain": deep,
    "expression negations": deep,
    "text doubling": large,
    "list doubling": large,
    "map doubling": large,
    "value nesting": deep,
    "json nesting": deep,
    "var chain": past("1,000 in a chain"),
    loops: past("1,000,000 steps for a stack"),
    stacks: past("100,000 stacks"),
    "regular expression": past("2 seconds"),
    "a chain of 2,000 stacks": "ok",
    "a 300 KB string and a map of 5,000": "ok",
  });
});
