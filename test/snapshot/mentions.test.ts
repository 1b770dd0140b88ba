import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { isLink, read, tree } from "./rig.ts";

const FOLDERS = ["given", "my site", "site", "site-dev", "src"];

it.each<[string, string[], string?]>([
  ["find ../../site-$1 -type f", ["site-dev"]],
  ['walk("../../site-" + env)', ["site-dev"]],
  ["find ../../site -type f", ["site"]],
  ['find "../../my site"', ["my site"]],
  ["find ../../my\\ site", ["my site"]],
  ["find ../../$1", ["given"]],
  ['ROOT=$(dirname "$0")/../..\nfind "$ROOT/site" "$OTHER/src"', ["site"]],
  ['root: "{{ playbook_dir }}/../.."', ["site"], "path: {{ root }}/site/{{ host }}\ndest: {{ home }}/src"],
  ["lookup('password', (playbook_dir | dirname | dirname) + '/site/db')", ["site"]],
  ["tar czf all.tgz -C ../.. .", FOLDERS],
  ["cd ../..\nzip -r all.zip .", FOLDERS],
  ["docker build -f Dockerfile ../..", FOLDERS],
  ['ROOT=../..\nrsync -a "$ROOT/" host:', FOLDERS],
  ["tar czf site.tgz -C ../.. site", ["site"]],
  ["cd ../.. && cp /etc/hosts . && rsync x ../..", []],
  ["ROOT=../..\nfind . -name src", []],
])("%j makes real %j", async (code, real, other = "") => {
  const files = Object.fromEntries(FOLDERS.map((name) => [`${name}/file`, ""]));
  const repo = tree({ "modules/app/a": other, "modules/app/run": code, ...files });
  const { projectDir } = await repo.copy({ texts: ["given"] });
  expect(FOLDERS.filter((name) => !isLink(projectDir, name))).toEqual(real);
});

it.each<[string, string, string[]]>([
  ["run.sh", '. "$(dirname "$0")/lib.sh"', ["lib.sh", "more.sh"]],
  ["run", 'cd "$(dirname "$0")"\nsource more.sh', ["more.sh"]],
  ["run.sh", 'find "$DIR"/data "$DIR/node_modules"', ["data"]],
  ["run.py", "import os\nimport helper\nfrom data import x", ["data", "helper.py"]],
  ["run.js", 'require("./util")', ["util.js"]],
  ["run.sh", "echo no data > /data", []],
  ["values.yaml", "script: ./lib.sh", []],
])("%s outside the module, with %j, has %j as the run began", async (name, code, real) => {
  const beside = ["data", "helper.py", "lib.sh", "more.sh", "node_modules", "util.js"];
  const repo = tree({
    "modules/app/main.tf": `command = "../../scripts/${name}"`,
    [`scripts/${name}`]: code,
    "scripts/lib.sh": ". ${BASH_SOURCE%/*}/more.sh",
    ...Object.fromEntries(
      ["data/x", "helper.py", "more.sh", "node_modules/x", "util.js"].map((one) => [`scripts/${one}`, ""]),
    ),
  });
  const { projectDir } = await repo.copy();
  expect(beside.filter((one) => !isLink(projectDir, "scripts", one))).toEqual(real);
});

it("keeps a write in a large folder from the stack that runs beside it", async () => {
  const repo = tree({
    "modules/app/run.sh": "cd ../../site && echo $1 > assets/config.js",
    "modules/app/files/hosts": "before",
    "site/index.html": "before",
    "site/assets/config.js": "before",
    ...Object.fromEntries(Array.from({ length: 210 }, (_, n) => [`site/assets/chunk-${n}`, ""])),
  });
  const run = await repo.run({});
  const [dev, prod] = [await run.copy(), await run.copy({ id: "prod/app" })];
  const paths = ["site/assets/config.js", "site/index.html", "modules/app/files/hosts"];
  for (const path of paths) writeFileSync(join(dev.projectDir, path), "dev");
  expect(paths.map((path) => read(prod.projectDir, path))).toEqual(["before", "before", "before"]);
});
