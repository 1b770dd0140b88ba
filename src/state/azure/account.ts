import type { AzureIdentity } from "../../clouds/azure/identity.ts";
import { failure } from "../../core/diagnostics.ts";
import { once } from "../../core/once.ts";
import { unlessDenied } from "../store.ts";
import type { AzureConfig } from "./config.ts";

export const STORAGE_API = "api-version=2023-05-01";

/** A storage account as Resource Manager describes it. */
export interface AccountResource {
  readonly id: string;
  readonly name: string;
  readonly location: string;
  readonly tags?: Readonly<Record<string, string>>;
  readonly properties: {
    readonly provisioningState?: string;
    readonly allowSharedKeyAccess?: boolean;
    readonly allowBlobPublicAccess?: boolean;
    readonly supportsHttpsTrafficOnly?: boolean;
    readonly minimumTlsVersion?: string;
  };
}

/** An account is unseen where Resource Manager can't be asked about it. Its blobs may still be within reach. */
export type AccountStatus = AccountResource | "no-group" | "no-account" | "unseen";

/** The storage account that a config names, as Resource Manager knows it. This only reads. */
export class Account {
  /** Undefined where the settings don't say where the account is. */
  readonly subscription?: string;

  constructor(
    private readonly config: AzureConfig,
    private readonly identity: AzureIdentity,
  ) {
    const { ARM_SUBSCRIPTION_ID, AZURE_SUBSCRIPTION_ID } = identity.env;
    if (config.resourceGroup === undefined) return;
    this.subscription = config.subscription ?? (ARM_SUBSCRIPTION_ID || AZURE_SUBSCRIPTION_ID || undefined);
  }

  get groupId(): string {
    return `/subscriptions/${this.subscription}/resourceGroups/${this.config.resourceGroup}`;
  }

  get id(): string {
    return `${this.groupId}/providers/Microsoft.Storage/storageAccounts/${this.config.account}`;
  }

  /** A missing account has no address, and a failed look-up of one could as well be a fault of the network. */
  async status(): Promise<AccountStatus> {
    if (this.subscription === undefined) return "unseen";
    const { body, refusal } = await this.identity.management.send<AccountResource>({
      path: `${this.id}?${STORAGE_API}`,
      doing: `look up the storage account ${this.config.account}`,
      expected: ["ResourceGroupNotFound", "ResourceNotFound", "StorageAccountNotFound", "AuthorizationFailed"],
    });
    if (body) return body;
    if (refusal === "AuthorizationFailed") return "unseen";
    await this.#checkName();
    return refusal === "ResourceGroupNotFound" ? "no-group" : "no-account";
  }

  /** Names are global. So where this one is in use, the settings are wrong, and the state is not simply missing. */
  readonly #checkName = once(async (): Promise<void> => {
    const { account: name } = this.config;
    const { body } = await this.identity.management.send<{ reason?: string }>({
      method: "POST",
      path: `/subscriptions/${this.subscription}/providers/Microsoft.Storage/checkNameAvailability?${STORAGE_API}`,
      body: { name, type: "Microsoft.Storage/storageAccounts" },
      doing: `check the name of the storage account ${name}`,
      // The last two come from a subscription that has never had storage.
      expected: ["AuthorizationFailed", "SubscriptionNotFound", "MissingSubscriptionRegistration"],
    });
    if (body?.reason === "AlreadyExists") await this.refuseNamesake();
  });

  /** Fails for an account of this name, unless another run has just created it in the right place. */
  async refuseNamesake(): Promise<void> {
    const { account, resourceGroup } = this.config;
    const namesake = (await this.all().catch(unlessDenied([]))).find(({ name }) => name === account);
    const group = namesake && groupOf(namesake);
    if (group?.toLowerCase() === resourceGroup?.toLowerCase()) return;
    if (group !== undefined) {
      throw failure(
        "azure-account-elsewhere",
        `the storage account ${account} is in the resource group ${group}, not ${resourceGroup}`,
        {
          hint: `set state.resource_group to ${group}`,
        },
      );
    }
    throw failure(
      "azure-account-elsewhere",
      `a storage account named ${account} exists, but not in the subscription ${this.subscription}`,
      {
        hint: "if it is yours, set state.subscription to the one that it is in; if not, choose another state.account",
      },
    );
  }

  /** The subscription's accounts that the caller may see. */
  async all(): Promise<AccountResource[]> {
    if (this.subscription === undefined) return [];
    return this.identity.management.list({
      path: `/subscriptions/${this.subscription}/providers/Microsoft.Storage/storageAccounts?${STORAGE_API}`,
      doing: "list the storage accounts",
    });
  }

  async key(): Promise<string> {
    const { body } = await this.identity.management.send<{ keys: { value: string }[] }>({
      method: "POST",
      path: `${this.id}/listKeys?${STORAGE_API}`,
      doing: `get the key of the storage account ${this.config.account}`,
      ifDenied: "remove state.use_azuread_auth, or grant the role Storage Account Key Operator Service Role",
    });
    return String(body?.keys[0]?.value);
  }
}

export function groupOf({ id }: AccountResource): string {
  return id.split("/")[4] ?? "";
}
