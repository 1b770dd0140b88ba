import { afterAll, inject } from "vitest";
import type { Environment } from "../../lab/environment.ts";
import { type Moto, startMoto } from "../../lab/moto.ts";
import { labEnv } from "./lab.ts";

const owned: Moto[] = [];
afterAll(() => Promise.all(owned.map((server) => server.stop())));

/**
 * A running moto, and `labEnv` pointed at it. The whole run shares one, so give buckets and tables unique names.
 * `own` starts a private one, which stops with the test file.
 */
export async function moto({ own = false } = {}): Promise<{ endpoint: string; env: Environment }> {
  if (!inject("inLab")) throw new Error("moto is part of the lab: end this file's name with .lab.test.ts");
  const endpoint = await (own ? ownEndpoint() : sharedEndpoint());
  return { endpoint, env: labEnv({ AWS_ENDPOINT_URL: endpoint }) };
}

async function ownEndpoint(): Promise<string> {
  const server = await startMoto(labEnv());
  owned.push(server);
  return server.endpoint;
}

async function sharedEndpoint(): Promise<string> {
  const response = await fetch(inject("motoBroker"));
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text;
}
