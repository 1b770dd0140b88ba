import { credentialsAmong } from "../core/credentials.ts";
import { type Failure, failure, type Position, suggest } from "../core/diagnostics.ts";
import type { Fulfil, ReadSecret } from "../core/requests.ts";
import { isMap, textOf, Unknown, type Value, type ValueMap } from "../core/values.ts";
import { LIMITS, pastLimit } from "../expr/limits.ts";
import { partOf } from "./conform.ts";
import { findDependencies } from "./dependencies.ts";
import { cloudSettings, type MergedEnvironment, standingNodes } from "./environment.ts";
import { explain } from "./explain.ts";
import type { Entry } from "./merge.ts";
import type {
  Accepts,
  Dependency,
  ExplainOptions,
  Explanation,
  Outline,
  StackDefinition,
  StackView,
  ToolSchema,
} from "./model.ts";
import { childOf, closest, inTurn, type Node } from "./nodes.ts";
import { type PortableSetting, portableSettings } from "./portable.ts";
import { FIXED, type Reach, Session } from "./session.ts";
import { symbolicSettings } from "./symbolic.ts";
import { View } from "./view.ts";

/** The outline, with what else was learnt on the way. */
interface Shape {
  readonly outline: Outline;
  readonly tool: ToolSchema;
  readonly release: ReadonlyMap<string, Value>;
}

const NOTHING: readonly Entry[] = [];

const lastSet = (nodes: readonly Node[], key: string): Node | undefined =>
  childOf(
    standingNodes(nodes).findLast((node) => childOf(node, key)),
    key,
  );

export class MergedStack implements StackDefinition {
  readonly id: string;
  readonly at: Position;
  private knownEnabled?: boolean;
  private knownPiles?: ReadonlyMap<string, readonly Entry[]>;
  private knownShape?: Promise<Shape>;

  constructor(
    readonly environment: MergedEnvironment,
    readonly name: string,
    /** Its own entry in each layer that has one. */
    readonly nodes: readonly Node[],
  ) {
    this.id = `${environment.name}/${name}`;
    this.at = (nodes[0] as Node).keyAt ?? (nodes[0] as Node).at;
  }

  /** `defaults`, its templates from the most basic, and then its own entries. */
  private layers(): readonly Entry[] {
    const { defaults, templates } = this.environment;
    const group = (nodes: readonly Node[], role: string): Entry[] =>
      standingNodes(nodes).map((node) => ({ node, role }));
    const groups = [group(this.nodes, "stack")];
    const chain = new Set<string>();
    let link = lastSet(this.nodes, "extends") ?? lastSet(defaults, "extends");
    while (link?.kind === "value" && link.value !== null) {
      const name = textOf(link.value) ?? "";
      const nodes = templates.get(name);
      const { at } = link;
      if (nodes === undefined) {
        const hint = suggest(name, templates.keys()) ?? 'define it under "templates"';
        throw failure("unknown-template", `${this.environment.name} has no template "${name}"`, { at, hint });
      }
      if (chain.has(name)) {
        const loop = [...chain, name].slice([...chain].indexOf(name));
        throw failure("template-cycle", `these templates extend each other: ${loop.join(" → ")}`, { at });
      }
      if (chain.add(name).size > LIMITS.nesting)
        throw pastLimit("templates go too deep", LIMITS.nesting, "levels", { at });
      groups.push(group(nodes, `template ${name}`));
      link = lastSet(nodes, "extends");
    }
    return group(defaults, "defaults").concat(...groups.reverse());
  }

  private piles(): ReadonlyMap<string, readonly Entry[]> {
    const piles = new Map(this.environment.estate.clouds.map(({ name }) => [name, this.environment.pile(name)]));
    for (const { node, role } of this.layers()) {
      if (node.kind !== "map") continue;
      for (const [key, child] of node.entries)
        piles.set(key, (piles.get(key) ?? NOTHING).concat({ node: child, role }));
    }
    return piles;
  }

  /** What each layer says of one setting. */
  pile(key: string): readonly Entry[] {
    this.knownPiles ??= this.piles();
    return this.knownPiles.get(key) ?? NOTHING;
  }

  session(reach: Reach): Session {
    return new Session({ environment: this.environment, stack: this, reach });
  }

  /** One top-level setting, checked. */
  async setting(session: Session, key: string): Promise<Value | undefined> {
    const schema = this.environment.estate.schemas.settings.get(key);
    const pile = this.pile(key);
    const top = pile.at(-1)?.node;
    // Written text was checked when its file was read.
    if (top?.kind === "value" && typeof top.value === "string") return top.value;
    const value = schema && top ? await session.checked(session.cell([key], pile), schema, this.at) : undefined;
    if (key === "env_vars" && isMap(value)) this.environment.estate.onSecret(credentialsAmong(value));
    return value;
  }

  /** One setting in its tool's block, checked, with the rest of the block left alone. */
  async toolSetting(session: Session, tool: ToolSchema, key: string): Promise<Value | undefined> {
    const schema = partOf(tool.settings, key);
    const pile = this.pile(tool.name);
    if (schema === undefined || pile.length === 0) return undefined;
    return session.checked((await session.cell([tool.name], pile).section()).cell(key), schema, this.at);
  }

  get relocated(): boolean {
    try {
      return this.environment.estate.tools.some(({ name, locating }) =>
        this.pile(name).some(({ node }) => node.kind === "text" || locating.some((key) => childOf(node, key))),
      );
    } catch {
      // Its templates are broken, which asking for its outline will report.
      return true;
    }
  }

  enabled(): Promise<boolean> {
    return this.isEnabled(undefined);
  }

  async isEnabled(asking: readonly MergedStack[] | undefined): Promise<boolean> {
    if (this.knownEnabled !== undefined) return this.knownEnabled;
    const top = this.pile("enabled").at(-1)?.node;
    if (top?.kind !== "text") return !(top?.kind === "value" && top.value === false);
    if (asking === undefined) return this.environment.estate.enabledTurn(() => this.isEnabled([]));
    if (asking.includes(this)) {
      const loop = [...asking.slice(asking.indexOf(this)), this].map((stack) => stack.id);
      throw failure("enabled-cycle", `whether these stacks are enabled depends on each other: ${loop.join(" → ")}`);
    }
    const session = new Session({
      environment: this.environment,
      stack: this,
      reach: FIXED,
      asking: [...asking, this],
    });
    this.knownEnabled = (await this.setting(session, "enabled")) === true;
    return this.knownEnabled;
  }

  async outline(): Promise<Outline> {
    return (await this.shape()).outline;
  }

  shape(): Promise<Shape> {
    this.knownShape ??= this.findShape();
    return this.knownShape;
  }

  private async findShape(): Promise<Shape> {
    const { estate } = this.environment;
    const session = this.session(FIXED);
    const ownClouds = estate.clouds
      .map(({ name }) => name)
      .filter((name) => this.pile(name).length > this.environment.pile(name).length);
    const keys = ["tool", "source", "labels"].filter((key) => this.pile(key).length > 0).concat(ownClouds);
    const found = await inTurn(keys, (key) => this.setting(session, key));
    const [name, source, labels = {}] = ["tool", "source", "labels"].map((key) => found[keys.indexOf(key)]);
    const ownBlocks = ownClouds.map((cloud) => [cloud, cloudSettings(found[keys.indexOf(cloud)])]);
    const tool = (estate.tools.find((candidate) => candidate.name === name) ?? estate.tools[0]) as ToolSchema;
    if (typeof source !== "string") throw this.missingSource();
    this.checkBlocks(tool);
    const located =
      this.pile(tool.name).length === 0
        ? []
        : await inTurn(tool.locating, async (key) => [key, await this.toolSetting(session, tool, key)]);
    const outline: Outline = {
      tool: tool.name,
      source: estate.fromRoot(source),
      labels: labels as Record<string, string>,
      clouds: { ...(await this.environment.clouds()), ...Object.fromEntries(ownBlocks) },
      locator: Object.fromEntries(located.filter(([, value]) => value !== undefined)),
    };
    return { outline, tool, release: session.release };
  }

  missingSource(): Failure {
    const hint = "give it one, such as: source: modules/NAME";
    return failure("missing-source", `the stack "${this.name}" has no source`, { at: this.at, hint, stack: this.id });
  }

  /** Another tool's block on the stack itself most often means that `tool` was forgotten. */
  private checkBlocks(tool: ToolSchema): void {
    if (this.pile("tool").length > 0) return;
    for (const { name } of this.environment.estate.tools) {
      const block = name === tool.name ? undefined : lastSet(this.nodes, name);
      if (block === undefined || block.tag === "unset") continue;
      throw failure("wrong-tool", `the stack "${this.name}" has ${name} settings, but its tool is ${tool.name}`, {
        at: block.keyAt,
        hint: `add "tool: ${name}"`,
      });
    }
  }

  dependencies(accepts: Accepts): Promise<readonly Dependency[]> {
    return findDependencies(this, accepts);
  }

  view(outputs: Fulfil, secrets?: ReadSecret): StackView {
    return new View(this, outputs, secrets);
  }

  symbolic(accepts: Accepts): Promise<ValueMap> {
    return symbolicSettings(this, accepts);
  }

  portable(known: Readonly<Record<string, ValueMap>>, accepts: Accepts): Promise<PortableSetting[]> {
    return portableSettings(this, known, accepts);
  }

  async earlyInputs(declared: ReadonlySet<string> | undefined): Promise<ValueMap> {
    const session = this.session({ kind: "edges", outputs: async () => new Unknown() });
    const inputs = await session.cell(["inputs"], this.pile("inputs")).section();
    return inputs.entries([...inputs.keys()].filter((name) => declared?.has(name) ?? true));
  }

  explain(path: string, options?: ExplainOptions): Promise<Explanation> {
    return explain(this, path, options);
  }

  positionOf([key, ...rest]: readonly string[]): Position {
    const nodes = key === undefined ? [] : this.pile(key).map((entry) => entry.node);
    return closest(nodes, rest)?.at ?? this.at;
  }
}
