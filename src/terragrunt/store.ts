import type { BackendSchema, StateSettings } from "../config/model.ts";
import type { CloudSettings, SettingsByCloud } from "../core/backend.ts";
import { field, partAt, textOf, type ValueMap } from "../core/values.ts";
import type { UnitBackend } from "./backend.ts";

/** Where stackctl keeps a unit's records, and how it finds the unit's state. */
export interface UnitStore {
  readonly state: StateSettings;
  /** Who reaches the store. */
  readonly clouds: SettingsByCloud;
  /** The locating settings of the `tofu` block. */
  readonly locator: ValueMap;
}

/** What the tool's own settings for one type of backend say of the store that holds its state. */
interface Reach {
  /** stackctl's name for that backend. */
  readonly name: string;
  readonly state: Readonly<Record<string, unknown>>;
  readonly key: string | undefined;
  readonly clouds: SettingsByCloud;
}

type Text = (...path: string[]) => string | undefined;

interface Caller {
  readonly aws: CloudSettings;
  /** The unit's own `env_vars`. */
  readonly env: ValueMap;
}

/** Settings and variables with which the tool reaches its state in a way that stackctl's own client doesn't. */
const OWN_WAY =
  /^(access_key|sse_customer_key|shared_(config|credentials)_files?|assume_role_with_web_identity|insecure|custom_ca_bundle|https?_proxy|credentials|access_token|encryption_key|storage_custom_endpoint|impersonate_service_account_delegates|sas_token|client_(secret|certificate)\w*|oidc_\w+|environment|metadata_host|AWS_(ACCESS_KEY_ID|ENDPOINT_URL\w*|CONFIG_FILE|SHARED_CREDENTIALS_FILE|ROLE_ARN|SSE_CUSTOMER_KEY)|GOOGLE_\w*(CREDENTIALS|TOKEN|ACCOUNT|KEY)|ARM_\w+)$/;

const REACHES: Readonly<Record<string, (text: Text, caller: Caller) => Reach | undefined>> = {
  s3(text, { aws, env }) {
    const own = text("assume_role", "role_arn") ?? text("role_arn");
    // The tool would assume one role from the other.
    if (own !== undefined && aws.role !== undefined && own !== aws.role) return undefined;
    const table = text("dynamodb_table");
    return {
      name: "s3",
      key: text("key"),
      state: {
        bucket: text("bucket"),
        region: text("region"),
        lock: table === undefined ? "s3" : text("use_lockfile") === "true" ? "both" : "dynamodb",
        lock_table: table,
        kms_key: text("kms_key_id"),
        endpoint: (text("endpoints", "s3") ?? text("endpoint"))?.replace(/^(?!https?:)/, "https://"),
      },
      clouds: {
        aws: {
          ...(text("profile") === undefined && aws),
          ...(own && { role: own }),
          profile: text("profile") ?? textOf(env.AWS_PROFILE),
          external_id: text("assume_role", "external_id") ?? text("external_id"),
        },
      },
    };
  },
  gcs: (text) => ({
    name: "gcs",
    key: [text("prefix")?.replace(/^\/+|\/+$/g, ""), "default.tfstate"].filter(Boolean).join("/"),
    state: {
      bucket: text("bucket"),
      kms_key: text("kms_encryption_key"),
      project: text("project"),
      location: text("location"),
    },
    clouds: { google: { service_account: text("impersonate_service_account") } },
  }),
  azurerm: (text) => ({
    name: "azure",
    key: text("key"),
    state: {
      account: text("storage_account_name"),
      container: text("container_name"),
      resource_group: text("resource_group_name"),
      subscription: text("subscription_id"),
      use_azuread_auth: text("use_azuread_auth") === "true" || undefined,
    },
    clouds: { azure: { tenant: text("tenant_id"), client_id: text("client_id") } },
  }),
};

/**
 * The tool always gets the unit's own backend. Where stackctl can reach the same place, it reads the state there and
 * keeps its records beside it. Otherwise the tool reads the state, and the records stay in the checkout.
 */
export function storeOf(
  backend: UnitBackend,
  caller: Caller,
  { root, backends }: { root: string; backends: readonly BackendSchema[] },
): UnitStore {
  const { type, config, forBootstrap = {}, workspace } = backend;
  // Only the module's own code can give the tool a `cloud` block.
  const locator = { backend: type === "cloud" ? "module" : { type, config }, ...(workspace && { workspace }) };
  const text: Text = (...path) => textOf(partAt({ ...forBootstrap, ...config }, path)) || undefined;
  const ownWay = [
    ...Object.keys(config).filter((name) => text(name) !== "false" && config[name] !== ""),
    ...Object.keys(caller.env),
  ].some((name) => OWN_WAY.test(name));
  const reach = ownWay ? undefined : field(REACHES, type)?.(text, caller);
  const member = backends.find(({ name }) => name === reach?.name);
  const written = Object.fromEntries(Object.entries(reach?.state ?? {}).filter(([, value]) => value !== undefined));
  const complete =
    member?.settings.safeParse(written).success && Object.keys(member.required).every((key) => key in written);
  if (member && reach?.key !== undefined && isPlainKey(reach.key) && complete) {
    const { clouds } = reach;
    const state = { backend: member.configure(written, { root, clouds }), mustExist: false };
    return { state, clouds, locator: { ...locator, state_key: reach.key } };
  }
  const local = backends.at(-1) as BackendSchema;
  const state = { backend: local.configure({}, { root, clouds: {} }), mustExist: false };
  return { state, clouds: { aws: caller.aws }, locator };
}

/** The tool's client tidies a key such as `./a` or `a//b` in its own way. */
function isPlainKey(key: string): boolean {
  return key.split("/").every((step) => !/^\.{0,2}$/.test(step));
}
