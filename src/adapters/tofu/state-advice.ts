import { basename, relative, resolve } from "node:path";
import { textOf } from "../../core/values.ts";
import { shellWord } from "../../host/shell.ts";
import { BACKENDS, backendOf } from "../../state/registry.ts";
import type { StateStore } from "../../state/store.ts";
import type { Module, StateAccess, StateElsewhere, UnresolvedStack } from "../contract/index.ts";
import { modulesOf } from "./code/configuration.ts";
import type { Evaluator } from "./code/evaluate.ts";
import { HOLE } from "./code/guesses.ts";
import type { OwnBackend } from "./code/own-backend.ts";

/** The settings of a backend that say where its state is, and that hold no secret. */
export const SHOWN = ["organization", "storage_account_name", "container_name", "bucket", "prefix", "key", "path"];

export interface Search {
  readonly module: Module;
  readonly stack: UnresolvedStack;
  readonly place: StateAccess;
  readonly values: Evaluator;
}

/** Describes each sign of other state, with the way to have stackctl use that state. */
export class StateAdvice {
  readonly #program: string;

  constructor(
    private readonly search: Search,
    private readonly projectRoot: string,
  ) {
    this.#program = basename(textOf(search.stack.settings.binary) ?? "tofu");
  }

  forFile(file: string, workspace: string | undefined): StateElsewhere {
    const owner = workspace === undefined ? "its module has state" : `its module's workspace "${workspace}" has state`;
    const copy = `${this.#select(workspace)}copy it with \`${this.#push(file)}\``;
    return {
      finding: `${owner} in ${relative(this.projectRoot, file)}`,
      remedy: `if that is this stack's, ${this.#keep(workspace)}; or ${copy} and stop using that file`,
    };
  }

  forWorkspaceKey(key: string, workspace: string): StateElsewhere {
    return {
      finding: `the workspace "${workspace}" has state beside it, at ${this.search.place.store.uri(key)}`,
      remedy: `if that is this stack's, set tofu.workspace to "${workspace}"`,
    };
  }

  forBackend(backend: OwnBackend, workspace: string | undefined): StateElsewhere {
    const { module, place } = this.search;
    const { type, settings, origin, line } = backend;
    const shown = SHOWN.flatMap((name) => {
      const value = settings.get(name);
      return value === undefined ? [] : `${name} "${value.replaceAll(HOLE, "…")}"`;
    });
    const named = `${type === "cloud" ? "a cloud workspace" : `the ${type} backend`}${shown.length > 0 ? ` with ${shown.join(", ")}` : ""}`;
    const isFile = !origin.startsWith("TF_CLI_ARGS") && !Object.hasOwn(module.generated, origin);
    const file = isFile ? relative(this.projectRoot, resolve(module.dir, origin)) : origin;
    const finding = `${Object.hasOwn(module.generated, origin) ? "the generated " : ""}${file} names ${named}`;
    const at = isFile && line !== undefined ? { file, line, column: 1 } : undefined;

    const layout = BACKENDS.find(({ tofu }) => tofu.type === type)?.tofu;
    const { state = {}, key } = layout?.locate?.(settings) ?? {};
    if (!key || [key, ...Object.values(state)].some((text) => !text || text.includes(HOLE))) {
      return { finding, remedy: this.#keepOrCopy(workspace), at };
    }
    const whole = workspace === undefined ? key : layout?.workspaceKey?.(key, workspace, settings);
    const changes = differences(state, place.store).map(([name, value]) => `state.${name} to "${value}" and `);
    const inStore = `set ${changes.join("")}tofu.state_key to "${whole}"`;
    // With the workspace's own key, `terraform.workspace` would be "default".
    if (this.#select(workspace) !== "") return { finding, remedy: this.#keepOrCopy(workspace), at };
    const remedy = `to go on with that state, ${inStore}, or ${this.#keep(workspace)}`;
    return { finding, remedy: changes.length === 0 ? remedy : `${remedy}; or ${this.#copy(workspace)}`, at };
  }

  forSelection({ name, origin }: Selection): StateElsewhere {
    const where = origin === "TF_WORKSPACE" ? origin : relative(this.projectRoot, origin);
    return { finding: `${where} selects the workspace "${name}" of its module`, remedy: this.#keepOrCopy(name) };
  }

  #keepOrCopy(workspace: string | undefined): string {
    return `to go on with that state, ${this.#keep(workspace)}; or ${this.#copy(workspace)}`;
  }

  #keep(workspace: string | undefined): string {
    return `set \`tofu.backend: module\`${workspace === undefined ? "" : ` and \`tofu.workspace: ${workspace}\``}`;
  }

  #copy(workspace: string | undefined): string {
    const pull = `${this.#program} -chdir=${shellWord(this.search.module.dir)} state pull`;
    const copy = `${this.#select(workspace)}copy its state with \`${pull} | ${this.#push("-")}\``;
    return `once \`${this.#program} init\` has run in the module, ${copy} and stop using the old backend`;
  }

  #push(file: string): string {
    const { id } = this.search.stack;
    return `stackctl exec ${id} --allow-new ${id} -- ${this.#program} state push ${shellWord(file)}`;
  }

  /** Under another workspace, names built from `terraform.workspace` would change, and replace their resources. */
  #select(workspace: string | undefined): string {
    const files = modulesOf(this.search.values.code).flatMap((module) => module.files);
    if (workspace === undefined || !files.some(({ text }) => /\b(terraform|tofu)\.workspace\b/.test(text))) return "";
    return `set tofu.workspace to "${workspace}", `;
  }
}

/** A workspace that the bare tool would use, and the file or variable that says so. */
export interface Selection {
  readonly name: string;
  readonly origin: string;
}

/** Those of these `state:` settings that are not the store's own. */
export function differences(
  settings: Readonly<Record<string, string | undefined>>,
  { config }: StateStore,
  matches = (given: string, own: string): boolean => given === own,
): [string, string | undefined][] {
  const own: Record<string, unknown> = { backend: config.kind, ...backendOf(config).effective(config) };
  return Object.entries(settings).filter(
    ([name, value]) => value !== undefined && !matches(value, String(own[name] ?? "")),
  );
}
