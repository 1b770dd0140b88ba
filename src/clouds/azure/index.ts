import * as z from "zod";
import type { Cloud } from "../cloud.ts";
import { ci } from "./ci.ts";
import { type AzureIdentity, connect, GUID } from "./identity.ts";
import { vaultKeys, vaultSecret } from "./key-vault.ts";

export const guid = (what: string): z.ZodString =>
  z.string().regex(GUID, `expected ${what}, such as 01234567-89ab-cdef-0123-456789abcdef`);

export const azure: Cloud<AzureIdentity> = {
  name: "azure",
  title: "Azure",
  settings: z
    .strictObject({
      subscription: guid("a subscription's id").describe("The credentials must reach it before any tool starts."),
      tenant: z
        .string()
        .regex(/^[A-Za-z\d][A-Za-z\d.-]*$/, "expected a tenant's id or domain")
        .describe("The Microsoft Entra tenant to sign in to."),
      location: z
        .string()
        .regex(/^[A-Za-z][A-Za-z\d ]*$/, "expected a location such as westeurope")
        .describe("Where bootstrap creates the backend, and where Pulumi's providers deploy by default."),
      client_id: guid("a client id").describe("The application or managed identity to sign in as."),
      plan_client_id: guid("a client id").describe(
        "The client for commands that write nothing. Default: azure.client_id.",
      ),
    })
    .partial(),
  keys: { account: "subscription", role: "client_id", planRole: "plan_client_id" },
  namesIdentity: ({ subscription, tenant, client_id, plan_client_id }) =>
    (subscription ?? tenant ?? client_id ?? plan_client_id) !== undefined,
  target: ({ subscription, location }) =>
    (subscription ?? location) === undefined ? undefined : { subscription, location },
  overriding: {
    variables: ["ARM", "AZURE"].flatMap((prefix) =>
      ["SUBSCRIPTION", "TENANT", "CLIENT"].map((name) => `${prefix}_${name}_ID`),
    ),
    hint: "say who the stack runs as with azure.subscription, azure.tenant and azure.client_id",
  },
  connect,
  secrets: { keyvault: { arity: 2, read: vaultSecret } },
  keyService: vaultKeys,
  ci,
};
