import { readFileSync } from "node:fs";
import { execa } from "execa";
import { expect, test } from "vitest";
import { labEnv, tempDir, writeFiles } from "../support/lab.ts";
import { diskFiles, run } from "./support.ts";

const DATA = {
  "data/a.txt": "é\r\n",
  "data/bom.txt": "\uFEFFa",
  "data/bytes": new Uint8Array([0xff, 0]),
  "data/.hidden": "",
  "data/sub/b (1).txt": "",
  "data/sub/deep/c.txt": "",
  "data/sub/file.tpl": '${file("data/a.txt")}!',
  "data/list.tpl": 'a \\n "b"\n%{ for item in items ~}\n  - ${upper(item)} $${x}\n  %{~ endfor }\nend',
  "data/value.tpl": "${value}",
  "data/crlf.tpl": "\uFEFFa\r\n%{ if true ~}\r\n${a}\r\n%{ endif ~}\r\n",
  "data/unused.tpl": "%{ if false }${missing}%{ endif }",
  "data/broken.tpl": "${",
  "data/nested.tpl": '${templatefile("data/value.tpl", { value = 1 })}!',
};

/** Each expression, and a form of it that gives its exact JSON or "error". */
function cases(name: string) {
  const text = readFileSync(new URL(`../fixtures/hcl/${name}.txt`, import.meta.url), "utf8");
  const written = text.split(/\n(?!\|)/).filter((line) => line !== "" && !line.startsWith("#"));
  return written.map((lines) => {
    const source = lines.replaceAll("\n|", "\n");
    return { source, guarded: `try(jsonencode([\n${source}\n]), "error")` };
  });
}

async function compare(name: string, ask: (all: string, options: object) => Promise<string[]>) {
  const all = cases(name);
  const [dir, env] = [writeFiles(tempDir(), DATA), labEnv()];
  const theirs = await ask(`[${all.map(({ guarded }) => guarded)}]`, { cwd: dir, env, extendEnv: false });
  expect(theirs).toHaveLength(all.length);
  for (const [index, { source, guarded }] of all.entries()) {
    expect.soft(await run(guarded, {}, { files: diskFiles(dir, env.HOME), dir }), source).toBe(theirs[index]);
  }
}

test("expressions give what Terragrunt gives, and fail where it fails", () =>
  compare("terragrunt", async (all, options: any) => {
    writeFiles(options.cwd, { "terragrunt.hcl": `inputs = { all = ${all} }\n` });
    return JSON.parse(String((await execa("terragrunt", ["render", "--json"], options)).stdout)).inputs.all;
  }));

test("the functions that only OpenTofu has give what it gives", () =>
  compare("tofu", async (all, options: any) => {
    writeFiles(options.cwd, { "main.tf": `locals {\n all = base64encode(jsonencode(${all}))\n}\n` });
    const { stdout } = await execa("tofu", ["console"], { ...options, input: "local.all" });
    return JSON.parse(Buffer.from(JSON.parse(String(stdout)), "base64").toString());
  }));
