import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import { parseArgs } from "node:util";
import { labEnvironment } from "../lab/environment.ts";
import { startMoto } from "../lab/moto.ts";
import { Ground } from "./ground.ts";
import { markdown, type Result } from "./markdown.ts";
import { Meter } from "./measure.ts";
import { judge, runRace } from "./race.ts";
import { rowsOn } from "./rows.ts";

const { values, positionals } = parseArgs({ allowPositionals: true, options: { runs: { type: "string" } } });
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED = "true";

const dir = mkdtempSync(path.join(tmpdir(), "stackctl-bench-"));
process.once("exit", () => rmSync(dir, { recursive: true, force: true }));
process.once("SIGINT", () => process.exit(130));

const env = labEnvironment(path.join(dir, "home"));
const { endpoint } = await startMoto(env);
const meter = new Meter(path.join(dir, "meter"), { ...env, AWS_ENDPOINT_URL: endpoint });
const rows = rowsOn(new Ground(meter, dir, endpoint));

if (!positionals.every((name) => Object.hasOwn(rows, name)) || !/^[1-9]\d*$/.test(values.runs ?? "1")) {
  console.error(`Usage: npm run bench -- [--runs N] [${Object.keys(rows).join("|")}]...`);
  process.exit(1);
}

const results: Result[] = [];
for (const [row, { setUp, runs: usual }] of Object.entries(rows)) {
  if (positionals.length > 0 && !positionals.includes(row)) continue;
  const started = performance.now();
  const runs = Number(values.runs ?? usual);
  const race = await setUp();
  const medians = await runRace(race, meter, runs);
  const findings = [...race.targets.map((target) => judge(target, medians)), ...(race.findings?.() ?? [])];
  results.push({ row, runs, medians, findings });
  // A run that is cut short still leaves the figures of its finished rows.
  console.error(`${row} took ${Math.round((performance.now() - started) / 1000)} s\n${markdown(results.slice(-1))}`);
}
process.stdout.write(markdown(results), () => process.exit(0));
