import * as z from "zod";
import { azure as cloud, guid } from "../../clouds/azure/index.ts";
import type { Backend } from "../backend.ts";
import { atPulumiUrl } from "./address.ts";
import type { AzureConfig } from "./config.ts";
import { azureStore } from "./store.ts";

const settings = z
  .strictObject({
    account: z
      .string()
      .regex(/^[a-z\d]{3,24}$/, "a storage account's name has 3 to 24 lower-case letters and digits, and no hyphens")
      .describe("The Azure storage account. Apply creates it if it is missing."),
    container: z
      .string()
      .regex(
        /^(?=.{3,63}$)[a-z\d]+(-[a-z\d]+)*$/,
        "a container's name has 3 to 63 lower-case letters, digits and single hyphens",
      )
      .describe("The container in that account. Apply creates it if it is missing."),
    resource_group: z
      .string()
      .regex(/^[\p{L}\p{N}_().-]{0,89}[\p{L}\p{N}_()-]$/u, "expected a resource group's name alone")
      .describe("The account's resource group. Without it, the account must exist, and its key is never fetched."),
    subscription: guid("a subscription's id").describe("The account's subscription. Default: azure.subscription."),
    use_azuread_auth: z
      .boolean()
      .describe(
        "Whether blobs are reached through a role, or with the account's key. Default: a role if there is one.",
      ),
  })
  .partial();

export const azure: Backend<AzureConfig> = {
  name: "azure",
  title: "Azure Blob Storage",
  cloud,
  settings,
  required: { account: "mystate${env.slug}", container: "state" },
  impliedBy: "account",
  starter: (project, unique) => `azure:
  # Put your subscription's id here. Nothing runs unless your credentials reach it.
  subscription: \${getenv("ARM_SUBSCRIPTION_ID")}
  location: westeurope

# The first apply creates the resource group, and each environment's account.
state:
  backend: azure
  resource_group: ${project.slice(0, 30)}-state
  # An account's name has at most 24 lower-case letters and digits.
  account: ${project.replace(/[_-]/g, "").slice(0, 8)}${unique}\${env.slug}
  container: state
`,
  configure(written, { clouds }) {
    const {
      account = "",
      container = "",
      resource_group: resourceGroup,
      use_azuread_auth: useAzureAd,
      subscription = clouds.azure?.subscription,
    } = settings.parse(written);
    return {
      kind: "azure",
      account,
      container,
      resourceGroup,
      subscription,
      location: clouds.azure?.location,
      useAzureAd,
    };
  },
  effective: ({ account, container, resourceGroup: resource_group, subscription, useAzureAd: use_azuread_auth }) => {
    return { account, container, resource_group, subscription, use_azuread_auth };
  },
  placeOf: ({ account, container }) => `azure ${account}/${container}`,
  nameOf: ({ account, container }) => `${account}/${container}`,
  open: (config, identities, env) => azureStore(config, identities, identities.in(cloud), env),
  tofu: {
    type: "azurerm",
    stateFile: "terraform.tfstate",
    writesEmptyState: true,
    locate: (block) => ({
      state: { account: block.get("storage_account_name"), container: block.get("container_name") },
      key: block.get("key"),
    }),
    workspaceKey: (key, workspace) => `${key}env:${workspace}`,
  },
  pulumi: {
    scheme: "azblob",
    open(url, identities, { env }) {
      const { config, prefix } = atPulumiUrl(url, env);
      return { store: azureStore(config, identities, identities.in(cloud).asInSdks(), env), prefix };
    },
  },
};
