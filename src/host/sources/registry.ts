import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import * as z from "zod";
import { failure } from "../../core/diagnostics.ts";
import { field } from "../../core/values.ts";
import { attempt } from "../expected.ts";
import type { Env } from "../runner.ts";
import { type RegistryOrigin, shownAddress } from "./address.ts";
import { cliConfiguration, settingOf } from "./cli-configuration.ts";
import { download, type HttpResponse, isLoopback } from "./download.ts";
import { newestMatch } from "./versions.ts";

const SERVICES = z.object({ "modules.v1": z.string() });
const VERSIONS = z.object({ modules: z.array(z.object({ versions: z.array(z.object({ version: z.string() })) })) });
const LOCATION = z.object({ location: z.string() });
const CREDENTIALS = z.object({ credentials: z.record(z.string(), z.object({ token: z.string() })) });

/** Follows the module registry protocol to a version, and the address of its files. */
export async function locateRelease(origin: RegistryOrigin, env: Env): Promise<{ version: string; location: string }> {
  const { host, module } = origin;
  const config = cliConfiguration(env);
  const token = (await tokenFor(host, env)) ?? settingOf(config, "credentials", host, "token");
  const named = settingOf(config, "host", host, "modules.v1");
  const base = named !== undefined && URL.canParse(named) ? new URL(named) : await discoverModules(host, token);
  base.pathname = base.pathname.replace(/\/?$/, "/");

  const listing = expect(VERSIONS, await download(new URL(`${module}/versions`, base), token), "a list of versions");
  const versions = listing.modules[0]?.versions.map(({ version }) => version) ?? [];
  const version = newestMatch(versions, origin.version);
  if (version === undefined) {
    const newest = newestMatch(versions, ">= 0");
    throw failure("source-not-found", `${host}/${module} has no version that matches "${origin.version}"`, {
      hint: newest && `the newest is ${newest}`,
    });
  }
  return { version, location: locationIn(await download(new URL(`${module}/${version}/download`, base), token)) };
}

/** Where an answer says that a module is. */
export function locationIn(answer: HttpResponse): string {
  const header = answer.headers["x-terraform-get"];
  const location = typeof header === "string" ? header : expect(LOCATION, answer, "the location of a module").location;
  return /^\.{0,2}\//.test(location) ? new URL(location, answer.url).href : location;
}

async function discoverModules(host: string, token: string | undefined): Promise<URL> {
  const at = (scheme: string): URL => new URL(`${scheme}://${host}/.well-known/terraform.json`);
  const discovery = await download(at("https"), token).catch((thrown: Error) =>
    isLoopback(at("https")) && thrown.message.includes("EPROTO") ? download(at("http"), token) : Promise.reject(thrown),
  );
  return new URL(expect(SERVICES, discovery, "a module registry")["modules.v1"], discovery.url);
}

/** From `TF_TOKEN_*`, else from what `tofu login` saved. */
async function tokenFor(host: string, env: Env): Promise<string | undefined> {
  const hostOf = (variable: string): string | undefined =>
    /^TF_TOKEN_(.+)/.exec(variable)?.[1]?.replaceAll("__", "-").replaceAll("_", ".").toLowerCase();
  const variable = Object.keys(env).find((name) => [host, host.replace(/:\d+$/, "")].includes(hostOf(name) ?? ""));
  if (variable !== undefined) return env[variable];
  const file = join(env.HOME ?? homedir(), ".terraform.d/credentials.tfrc.json");
  const saved = parse(CREDENTIALS, await readFile(file).catch(() => Buffer.of()));
  return saved && field(saved.credentials, host)?.token;
}

function expect<T>(schema: z.ZodType<T>, answer: HttpResponse, what: string): T {
  const data = parse(schema, answer.body);
  if (data !== undefined) return data;
  throw failure("source-unavailable", `${shownAddress(answer.url.href)} did not answer with ${what}`, {
    hint: "check the source's address",
  });
}

function parse<T>(schema: z.ZodType<T>, bytes: Uint8Array): T | undefined {
  return attempt(() => schema.parse(JSON.parse(new TextDecoder().decode(bytes))));
}
