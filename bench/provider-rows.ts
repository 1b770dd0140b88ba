import { readdirSync, realpathSync } from "node:fs";
import path from "node:path";
import { REPOSITORY, writeCliConfig } from "../lab/environment.ts";
import { BEST, DEFAULT, estateOf, FLOOR, fixed, OURS, planning, type Row, time } from "./contenders.ts";
import { type Files, moduleFiles } from "./estate.ts";
import { type Ground, stackctl } from "./ground.ts";
import type { Command } from "./measure.ts";
import { ON_AWS, ON_AZURE, ON_GOOGLE, TWENTY_TYPES } from "./provider-modules.ts";
import type { Contender, Finding, Race } from "./race.ts";

const OTHER_PROVIDERS = path.join(REPOSITORY, ".lab/bench-providers/plugins");

/** The rows in which a large provider takes most of the time. */
export function providerRows(ground: Ground): Record<string, Row> {
  const small = planning(ground, estateOf("aws", 1, 2, 5, ON_AWS));
  const varied = planning(ground, estateOf("varied", 1, 2, 5, TWENTY_TYPES));
  let revision = 0;
  /** stackctl and Terragrunt, with a new change to every stack at each run. */
  const changing = async (alter: (command: Command) => Command): Promise<Contender[]> =>
    (await varied()).checkouts
      .warm()
      .filter(({ name }) => name !== BEST)
      .map(({ command, ...contender }) => ({
        ...contender,
        command: () => ({ ...alter(command()), env: { TF_VAR_revision: String(++revision) } }),
      }));

  return {
    "aws-fresh": {
      runs: 3,
      async setUp() {
        const { checkouts } = await small();
        const targets = [time(BEST, OURS, { atLeast: 2.5 })];
        return { contenders: checkouts.fresh(), targets, findings: () => [providerCopies(checkouts.ours)] };
      },
    },
    "aws-warm": {
      runs: 3,
      async setUp() {
        const { floor, checkouts } = await small();
        const faster = [FLOOR, BEST].map((name) => time(name, OURS, { atLeast: 3 }));
        const targets = [...faster, { of: OURS, to: FLOOR, measure: "total", atMost: 0.75 } as const];
        return { contenders: [floor, ...checkouts.warm()], targets };
      },
    },
    "aws-changed": {
      runs: 3,
      async setUp() {
        const contenders = await changing((plan) => ({ ...plan, exitCode: 2 }));
        return { contenders, targets: [time(DEFAULT, OURS, { atLeast: 2.5 })] };
      },
    },
    "aws-apply": {
      runs: 3,
      setUp: async () => ({ contenders: await changing(asApply), targets: [time(DEFAULT, OURS, { atLeast: 1.2 })] }),
    },
    "google-validate": { runs: 3, setUp: () => validating(ground, ON_GOOGLE) },
    "azure-validate": { runs: 3, setUp: () => validating(ground, ON_AZURE) },
  };
}

function asApply({ cwd, argv: [program, ...args] }: Command): Command {
  const words = args.filter((word) => !word.includes("detailed-exitcode") && word !== "-lock=false");
  const yes = program === "terragrunt" ? "-auto-approve" : "--yes";
  return { cwd, argv: [program, ...words.map((word) => (word === "plan" ? "apply" : word)), yes] };
}

/** For a provider that can't plan on loopback. Each stack has a module of its own, with a lock file. */
async function validating(ground: Ground, module: Files): Promise<Race> {
  const env = { TF_CLI_CONFIG_FILE: writeCliConfig(ground.folder({}), OTHER_PROVIDERS) };
  const estate = estateOf("validate", 1, 1, 10, module);
  const [ours, floor] = [ground.stackctl(estate), ground.folder(moduleFiles(estate))];
  const inEach = (command: string): Command["argv"] => ["sh", "-c", `ls -d modules/* | xargs -P2 -I{} ${command}`];
  await ground.meter.run({ cwd: floor, env, argv: inEach("tofu -chdir={} init") });
  await ground.meter.run({ cwd: floor, argv: inEach(`cp {}/.terraform.lock.hcl '${ours}'/{}`) });
  const contenders = [
    fixed(FLOOR, { cwd: floor, env, argv: inEach("tofu -chdir={} validate") }),
    fixed(OURS, { ...stackctl(ours, "validate", "--parallelism", "2"), env }, true),
  ];
  return { contenders, targets: [time(FLOOR, OURS, { atLeast: 1 })] };
}

function providerCopies(project: string): Finding {
  const dir = path.join(project, ".stackctl");
  const links = readdirSync(dir, { recursive: true, encoding: "utf8" }).filter((file) =>
    /\/aws\/[\d.]+\/\w+$/.test(file),
  );
  const copies = new Set(links.map((link) => realpathSync(path.join(dir, link)))).size;
  return { what: "copies of the provider on disk", found: String(copies), target: "1", holds: copies === 1 };
}
