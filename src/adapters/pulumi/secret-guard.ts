import { credentialsAmong } from "../../core/credentials.ts";
import { Failure, onFailure } from "../../core/diagnostics.ts";
import { leaves, Secret, textOf, type Value } from "../../core/values.ts";
import type { DriverHost } from "../contract/index.ts";
import type { Checkpoint } from "./checkpoint.ts";
import { CliStack, type PulumiStack } from "./cli-stack.ts";
import { canOpen } from "./keys.ts";
import { type Sealing, sealer } from "./relay/sealing-backend.ts";
import { hasSeals, keyName, type Unsealed, unsealCheckpoint } from "./seal.ts";
import { SecretTexts, secretTextsIn } from "./secret-texts.ts";
import type { Encryption } from "./secrets-provider.ts";
import { checkpointKey } from "./stored-stack.ts";

/** Keeps a stack's secret inputs from being stored in clear, however the program reads them. */
export class SecretGuard {
  static async open(
    stack: PulumiStack,
    checkpoint: Checkpoint | undefined,
    inputs: Value,
    encryption: Encryption,
    host: Pick<DriverHost, "env" | "addSecret">,
  ): Promise<SecretGuard> {
    const plain = leaves(inputs).filter((leaf) => typeof leaf === "string");
    // An input from a variable such as DB_PASSWORD carries no mark.
    const credentials = (canOpen(encryption.provider) ? credentialsAmong(host.env) : [])
      .flatMap((credential) => textOf(credential) ?? [])
      .filter((credential) => plain.some((text) => text.includes(credential)));
    const current = new SecretTexts([...secretTextsIn(inputs), ...credentials]);
    // The state may still hold an input's previous value, which a diff would show. Mask it, unless it is now a plain
    // input.
    const { secrets, unlisted } = await unsealed(checkpoint, encryption);
    const sealed = [...secrets, ...unlisted.filter((text) => !current.reveals(text))];
    const former = sealed.filter((text) => !plain.includes(text));
    host.addSecret(new Secret(former));
    return new SecretGuard(stack, new SecretTexts([...current.all, ...former]), encryption);
  }

  private constructor(
    private readonly stack: PulumiStack,
    readonly texts: SecretTexts,
    private readonly encryption: Encryption,
  ) {}

  /** A checkpoint's text as Pulumi wrote it. */
  async unseal(checkpoint: Checkpoint): Promise<string> {
    return (await unsealed(checkpoint, this.encryption)).text;
  }

  /** What the relay needs to seal the stack's writes. Undefined if there is nothing to seal, or no way to. */
  async neededFor(checkpoint: Checkpoint | undefined): Promise<Sealing | undefined> {
    if (this.stack instanceof CliStack) return undefined;
    return this.texts.all.length > 0 || hasSeals(checkpoint?.text ?? "") ? this.#sealing(checkpoint) : undefined;
  }

  /** Seals the state, backups and history that bare Pulumi or an earlier release left with a secret input in clear. */
  async sealStored(checkpoint: Checkpoint | undefined): Promise<void> {
    if (checkpoint === undefined || this.texts.all.length === 0 || this.stack instanceof CliStack) return;
    const seal = sealer(await this.#sealing(checkpoint));
    const sealIfAble = (key: string, body: Buffer): Buffer => {
      try {
        return seal(key, body);
      } catch (thrown) {
        // A damaged backup, or one from before a change of key, must not block every apply.
        if (thrown instanceof Failure || thrown instanceof SyntaxError) return body;
        throw thrown;
      }
    };
    const body = Buffer.from(checkpoint.text);
    if (sealIfAble(checkpointKey(this.stack.name), body) === body) return;
    // Whoever holds Pulumi's lock is writing this state.
    if ((await this.stack.lockHolder()) === undefined) await this.stack.rewrite(sealIfAble);
  }

  /** Both keys may be needed. If the stack's file names another provider than the state, Pulumi re-encrypts. */
  async #sealing(checkpoint: Checkpoint | undefined): Promise<Sealing> {
    const { encryption } = this;
    const keys = new Map([[keyName(encryption.provider), await encryption.key()]]);
    const stored = checkpoint?.provider;
    const storedKey = stored && (await encryption.key(stored).catch(onFailure(undefined)));
    if (storedKey) keys.set(keyName(stored), storedKey);
    return { name: this.stack.name, secrets: this.texts.all, keys };
  }
}

async function unsealed(checkpoint: Checkpoint | undefined, encryption: Encryption): Promise<Unsealed> {
  const { text = "", provider } = checkpoint ?? {};
  if (!hasSeals(text)) return { text, secrets: [], unlisted: [] };
  return unsealCheckpoint(text, new Map([[keyName(provider), await encryption.key(provider)]]));
}
