import { randomBytes } from "node:crypto";
import { readFileSync } from "node:fs";
import tls from "node:tls";
import { afterAll, afterEach, expect, vi } from "vitest";
import { type Azure, startAzure } from "../../lab/azure/index.ts";
import type { Environment } from "../../lab/environment.ts";
import { labEnv } from "./lab.ts";

let started: Promise<AzureLab> | undefined;
let running: AzureLab | undefined;

type AzureLab = Azure & { labEnv(extra?: Record<string, string | undefined>): Environment };

/** Azure's stand-ins, one set for each test file. Clients in the test's own process reach them too. */
export function azureLab(): Promise<AzureLab> {
  started ??= startAzure(labEnv()).then((azure) => {
    // Node reads NODE_EXTRA_CA_CERTS only as it starts.
    const { createSecureContext } = tls;
    const ca = readFileSync(azure.env.SSL_CERT_FILE);
    vi.spyOn(tls, "createSecureContext").mockImplementation((options) => createSecureContext({ ca, ...options }));
    Object.assign(process.env, { HTTPS_PROXY: azure.env.HTTPS_PROXY, NO_PROXY: labEnv().NO_PROXY });
    running = Object.assign(azure, { labEnv: (extra = {}) => labEnv({ ...azure.env, ...extra }) });
    return running;
  });
  return started;
}

afterEach(() => {
  if (!running) return;
  running.intercept = undefined;
  expect(running.strays, "hosts outside the lab that a client looked for").toEqual([]);
});

afterAll(async () => {
  if (running) vi.mocked(tls.createSecureContext).mockRestore();
  await running?.stop();
});

/** A name for an account, a resource group or a principal, too far from any other to pass for its misspelling. */
export const newName = (start = "state") => start + randomBytes(6).toString("hex");
