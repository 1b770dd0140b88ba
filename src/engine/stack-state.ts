import type { StateAccess, StateLocation, StateSnapshot, Workplace } from "../adapters/adapter.ts";
import { once } from "../core/once.ts";
import { restoreValue } from "../core/stored-value.ts";
import { field, isMap, Unknown, type Value, type ValueMap } from "../core/values.ts";
import { Ledger } from "../state/ledger.ts";
import { appliedInFull, heldState, type Receipt } from "../state/receipt.ts";
import type { StateStore } from "../state/store.ts";
import { answerFrom, appliedOutputs } from "./outputs.ts";
import type { Stack } from "./stack.ts";
import { stateCode } from "./state-code.ts";
import type { Workspace } from "./workspace.ts";

/** What the store holds for one stack. Each part is read once, until `refresh`. */
export class StackState {
  #snapshot?: Promise<StateSnapshot>;
  #receipt?: Promise<Receipt | undefined>;
  #held?: Promise<ValueMap>;

  constructor(private readonly stack: Stack) {}

  readonly ledger: () => Promise<Ledger> = once(async () => {
    const { workspace, environment } = this.stack;
    return new Ledger(await workspace.backends.store(environment), workspace.project.name);
  });

  readonly access: () => Promise<StateAccess> = once(async () => {
    const { workspace, id, definition } = this.stack;
    const { store, project } = await this.ledger();
    const { locator } = await this.stack.outline();
    const moduleDir = async (): Promise<string> => (await this.stack.folder()).dir;
    const location = await (await this.stack.driver()).locate({ project, id, locator, store, moduleDir });
    const view = definition.view(answerFrom(appliedOutputs(workspace)));
    const access = stateAccess(workspace, { id, location, store }, (key) => view.toolSetting(key));
    return { ...access, code: stateCode(this.stack, view) };
  });

  snapshot(): Promise<StateSnapshot> {
    this.#snapshot ??= this.access().then(async (access) => (await this.stack.driver()).readState(access));
    return this.#snapshot;
  }

  receipt(): Promise<Receipt | undefined> {
    this.#receipt ??= this.ledger().then((ledger) => ledger.receipt(this.stack.id));
    return this.#receipt;
  }

  async record(receipt: Receipt): Promise<void> {
    await (await this.ledger()).record(receipt);
    this.#receipt = Promise.resolve(receipt);
    const { workspace, environment, name } = this.stack;
    workspace.formerBackends.note(await workspace.formerBackends.present(environment), name, heldState(receipt));
  }

  refresh(): void {
    this.#snapshot = this.#receipt = this.#held = undefined;
  }

  /** Whether its last apply was complete, here, and the state has not moved on since. */
  async isAsReceipted(): Promise<boolean> {
    const [receipt, { version, applied }, { location }] = await Promise.all([
      this.receipt(),
      this.snapshot(),
      this.access(),
    ]);
    if (!receipt || !appliedInFull(receipt) || (receipt.state_applied && !applied)) return false;
    return receipt.location.uri === location.uri && receipt.state_version === version;
  }

  /** Its applied outputs, with those unknown that no apply has produced. With a key, perhaps only that one. */
  async outputs(key?: string): Promise<Value> {
    const held = await this.heldOutputs();
    if (key !== undefined && Object.hasOwn(held, key)) return held;

    const [snapshot, receipt, declared] = await Promise.all([this.snapshot(), this.receipt(), this.stack.declared()]);
    const applied = snapshot.applied || (await this.isAsReceipted());
    if (!applied && !declared.outputs) return new Unknown();
    // State leaves null outputs out. Only a receipt can tell them from outputs that were declared since, or that a
    // failed apply never reached; without one that describes this state, they count as null.
    const nulls = applied ? (receipt?.null_outputs ?? []) : [];
    const undescribed = applied && (!receipt || (receipt.complete && receipt.state_version !== snapshot.version));
    const absent = [...(declared.outputs ?? nulls)].map((name) => {
      return [name, undescribed || nulls.includes(name) ? null : new Unknown()] as const;
    });
    return { ...Object.fromEntries(absent), ...held };
  }

  /** The outputs of another stack that its last apply used. Secret ones are unknown. */
  async recordedOutputs(id: string): Promise<ValueMap> {
    const receipt = await this.receipt();
    const used = receipt && restoreValue(receipt.outputs_used);
    const outputs = isMap(used) ? field(used, id) : undefined;
    return isMap(outputs) ? outputs : {};
  }

  /** The outputs that stand in its state. */
  heldOutputs(): Promise<ValueMap> {
    this.#held ??= this.snapshot().then(async (snapshot) => {
      const outputs = snapshot.applied ? await snapshot.outputs() : {};
      this.stack.workspace.masker.add(outputs);
      return outputs;
    });
    return this.#held;
  }
}

/** The way to a state, whether or not its stack is still in the files. */
export function stateAccess(
  workspace: Workspace,
  place: { readonly id: string; readonly location: StateLocation; readonly store: StateStore },
  setting: StateAccess["setting"] = async () => undefined,
): StateAccess {
  const workplace = once(async (): Promise<Workplace> => {
    const { id, store } = place;
    const { workDir, privateDir, share } = workspace.data.claim(`${id}~state`);
    await store.identity.confirmAccount();
    const identity = await workspace.backends.identities.forTool(store.identity, undefined, privateDir);
    // An interrupted apply still reads its state, for the receipt.
    const runner = await workspace.runner(`${id}.state`, { interrupt: workspace.options.signals.kill, onSpawn: share });
    return { workDir, privateDir, env: { ...workspace.options.env, ...identity.env }, runner };
  });
  return { ...place, setting, workplace };
}
