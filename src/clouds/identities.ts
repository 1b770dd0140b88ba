import type { CloudSettings, SettingsByCloud } from "../core/backend.ts";
import { cached } from "../core/once.ts";
import type { Env } from "../host/runner.ts";
import type { Access, Ask, Cloud, Identities, Identity } from "./cloud.ts";
import { CLOUDS } from "./registry.ts";

/** Called once for a run. Settings that come to the same identity in every cloud give the same object. */
export function connectClouds(env: Env, ask?: Ask): (settings: SettingsByCloud, access: Access) => Identities {
  const connections = CLOUDS.map((cloud) => ({ name: cloud.name, identityOf: cloud.connect(env, ask) }));
  const numbers = new Map<Identity, number>();
  const known = new Map<string, Identities>();
  return (settings, access) => {
    const all = connections.map(({ name, identityOf }) => identityOf(settings[name] ?? {}, access));
    const key = all.map((identity) => cached(numbers, identity, () => numbers.size)).join();
    return cached(known, key, () => ({
      in: <Id extends Identity>(cloud: Cloud<Id>) => all[CLOUDS.indexOf(cloud)] as Id,
    }));
  };
}

/** What makes a tool deploy as `deploy` in every cloud, and reach its state as `state` in the cloud that holds it. */
export async function toolEnv(
  deploy: Identities,
  privateDir: string,
  state?: { readonly cloud?: Cloud; readonly identities: Identities },
): Promise<Env> {
  const envs = CLOUDS.map((cloud) =>
    deploy.in(cloud).toolEnv(state?.cloud === cloud ? state.identities.in(cloud) : undefined, privateDir),
  );
  return Object.assign({}, ...(await Promise.all(envs)));
}

/** Where a stack deploys, by cloud. Receipts and approvals are bound to this. */
export function targetsOf(settings: SettingsByCloud): Record<string, CloudSettings> {
  const targets = CLOUDS.map((cloud) => [cloud.name, cloud.target(settings[cloud.name] ?? {})] as const);
  return Object.fromEntries(targets.flatMap(([name, target]) => (target ? [[name, target]] : [])));
}

/** The caller's environment, with a login that lasts in each cloud for which a GitHub job asks for one. */
export async function renewLogins(env: Env): Promise<Env> {
  let loggedIn = env;
  for (const { ci } of CLOUDS) {
    const login = await ci.github.renew(env);
    if (login) process.once("exit", login.close);
    loggedIn = login ? { ...loggedIn, ...login.env } : loggedIn;
  }
  return loggedIn;
}
