import type { BlobServiceClient, ContainerClient } from "@azure/storage-blob";
import { type Action, onCode } from "../../clouds/azure/errors.ts";
import type { AzureIdentity } from "../../clouds/azure/identity.ts";
import { retrying } from "../../clouds/azure/retry.ts";
import { Failure, failure } from "../../core/diagnostics.ts";
import { cached, once } from "../../core/once.ts";
import type { Env } from "../../host/runner.ts";
import { Account, type AccountResource, type AccountStatus } from "./account.ts";
import { blobAddress, secretInEnvironment } from "./address.ts";
import { type AzureConfig, type BlobAuth, uriOf } from "./config.ts";

export const DATA_ROLES = { read: "Storage Blob Data Reader", write: "Storage Blob Data Contributor" } as const;

/** A request to Blob Storage, as a message names it. */
export interface BlobAction {
  readonly doing: string;
  readonly needs: keyof typeof DATA_ROLES;
}

/** The way to one container: whether it exists, and with what credentials its blobs can be reached. */
export class Container {
  readonly account: Account;
  /** A key or a SAS token in the environment. As with the tools, it goes before any login. */
  readonly given: BlobAuth | undefined;
  readonly #clients = new Map<string, Promise<BlobServiceClient>>();
  #status?: AccountStatus;
  #auth?: Promise<BlobAuth | undefined>;

  constructor(
    readonly config: AzureConfig,
    readonly identity: AzureIdentity,
    env: Env,
  ) {
    this.account = new Account(config, identity);
    this.given = secretInEnvironment(config, env);
  }

  /** The account's status. An account that exists is remembered. A missing one is not, as any run may create it. */
  async status(): Promise<AccountStatus> {
    await this.identity.confirmAccount();
    if (this.given) return "unseen";
    const status = this.#status ?? (await this.account.status());
    if (status === "unseen" || isReady(status)) this.#status = status;
    return status;
  }

  /** How its blobs are reached. Undefined while the container does not exist. */
  auth(): Promise<BlobAuth | undefined> {
    const forget = (): void => {
      this.#auth = undefined;
    };
    if (this.#auth === undefined) {
      this.#auth = this.#findAuth();
      this.#auth.then((found) => found ?? forget(), forget);
    }
    return this.#auth;
  }

  /**
   * Owners and contributors have no role on blobs unless they were given one, not even in an account that they created.
   * They can get the account's key, which is how OpenTofu reaches state by default. A role goes first, as it grants less.
   */
  async #findAuth(): Promise<BlobAuth | undefined> {
    const status = await this.status();
    if (status !== "unseen" && !isReady(status)) return undefined;
    const first = await this.#plainAuth();
    const answer = await this.#probe(first);
    if (answer !== "no role") return answer === "listed" ? first : undefined;
    // Whoever may see the account may also see which containers it has.
    if (status !== "unseen" && !(await this.#exists())) return undefined;
    const key =
      status !== "unseen" && this.allowsKey(status) ? await this.account.key().catch(unlessRefused) : undefined;
    if (key !== undefined) return { key };
    throw failure(
      "azure-denied",
      `access denied: ${(await this.identity.principal()).name} has no role on the blobs of ${uriOf(this.config)}`,
      {
        hint: `${await this.grantHint("read")}. To apply, it needs ${DATA_ROLES.write} instead`,
      },
    );
  }

  #probe(auth: BlobAuth): Promise<"listed" | "missing" | "no role"> {
    return this.#send(auth, { doing: `list ${uriOf(this.config)}`, needs: "read" }, (client) =>
      client
        .getContainerClient(this.config.container)
        .listBlobsFlat()
        .byPage({ maxPageSize: 1 })
        .next()
        .then(() => "listed" as const, onCode(["ContainerNotFound"], "missing"))
        .catch(onCode(auth.key || auth.sas ? [] : ["AuthorizationPermissionMismatch"], "no role")),
    );
  }

  async hasRole(): Promise<boolean> {
    return (await this.#probe({})) !== "no role";
  }

  allowsKey({ properties }: AccountResource): boolean {
    return this.config.useAzureAd !== true && properties.allowSharedKeyAccess !== false;
  }

  /** The credentials that the settings ask for, before anything is known of the identity's roles. */
  readonly #plainAuth = once(async (): Promise<BlobAuth> => {
    const { useAzureAd } = this.config;
    if (this.given && useAzureAd) {
      throw failure(
        "azure-no-credentials",
        "state.use_azuread_auth is true, but the tools would use ARM_ACCESS_KEY or ARM_SAS_TOKEN",
        {
          hint: "unset that variable, or remove the setting",
        },
      );
    }
    if (!this.given && useAzureAd === false && this.account.subscription === undefined) {
      throw failure(
        "azure-no-credentials",
        "state.use_azuread_auth is false, but there is no way to the account's key",
        {
          hint: "set state.resource_group and azure.subscription, or ARM_ACCESS_KEY",
        },
      );
    }
    return this.given ?? (useAzureAd === false ? { key: await this.account.key() } : {});
  });

  /** Sends a request about blobs. Undefined where the container does not exist. */
  async onBlobs<T>(
    action: BlobAction,
    send: (client: ContainerClient, repeated: boolean) => Promise<T>,
  ): Promise<T | undefined> {
    const auth = await this.auth();
    if (auth === undefined) return undefined;
    return this.#send(auth, action, (client, repeated) =>
      send(client.getContainerClient(this.config.container), repeated).catch(onCode(["ContainerNotFound"], undefined)),
    );
  }

  /** Sends a request about containers, which takes no role on their blobs. The account must exist. */
  async onAccount<T>(action: BlobAction, send: (client: BlobServiceClient) => Promise<T>): Promise<T> {
    return this.#send(await this.#plainAuth(), action, send);
  }

  #exists(): Promise<boolean> {
    return this.onAccount({ doing: `look up ${uriOf(this.config)}`, needs: "read" }, (client) =>
      client
        .getContainerClient(this.config.container)
        .getProperties()
        .then(() => true, onCode(["ContainerNotFound"], false)),
    );
  }

  async #send<T>(
    auth: BlobAuth,
    { doing, needs }: BlobAction,
    send: (client: BlobServiceClient, repeated: boolean) => Promise<T>,
  ): Promise<T> {
    const { config, identity } = this;
    const url = await blobAddress(config, identity);
    const client = await cached(this.#clients, JSON.stringify(auth), async () =>
      (await import("./sdk.ts")).serviceClient(url, config.account, auth, identity),
    );
    const byRole = !auth.key && !auth.sas;
    const unseen =
      this.account.subscription === undefined
        ? ". To have it created, set state.resource_group and azure.subscription"
        : "";
    const action: Action = {
      doing,
      host: new URL(url).host,
      ifDenied: byRole
        ? `grant the role ${DATA_ROLES[needs]} on the storage account to whoever \`stackctl doctor\` shows`
        : "check that the account allows keys, and what the SAS token permits if there is one",
      ifUnreachable: `check the network and any HTTPS_PROXY, and that the storage account ${config.account} exists${unseen}`,
    };
    return retrying(action, (repeated) => send(client, repeated));
  }

  async grantHint(needs: BlobAction["needs"]): Promise<string> {
    const { objectId } = await this.identity.principal();
    const scope = this.account.subscription === undefined ? "ACCOUNT_ID" : this.account.id;
    const command = `az role assignment create --assignee-object-id ${objectId} --role "${DATA_ROLES[needs]}" --scope ${scope}`;
    return `have an owner run \`${command}\`, which can take ten minutes to work`;
  }
}

export function isReady(status: AccountStatus): status is AccountResource {
  return typeof status === "object" && (status.properties.provisioningState ?? "Succeeded") === "Succeeded";
}

function unlessRefused(thrown: unknown): undefined {
  if (thrown instanceof Failure && thrown.diagnostics[0]?.code === "azure-denied") return undefined;
  throw thrown;
}
