import { generateKeyPairSync, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import path from "node:path";
import type { Environment } from "../environment.ts";
import { freePort, listening, type Server, startServer } from "../server.ts";
import { type Access, type Api, apiOf } from "./api.ts";
import { reportWorkloads, startController } from "./stand-in.ts";

export interface ClusterOptions {
  /** An empty folder for the servers' files. */
  dir: string;
  env: Environment;
  /** The names of the kubeconfig's contexts, which all lead to this cluster. None of them is current. */
  contexts: string[];
}

export interface LabCluster {
  /** As an administrator. */
  access: Access;
  api: Api;
  /** A file, for `KUBECONFIG`. */
  kubeconfig: string;
  /** The token of the user `tenant`, who may do nothing until a role is bound. */
  tenantToken: string;
  stop: () => Promise<void>;
}

export function kubeconfigText({ server, ca, token }: Access, contexts: string[], current?: string): string {
  return JSON.stringify({
    apiVersion: "v1",
    kind: "Config",
    "current-context": current,
    clusters: [{ name: server, cluster: { server, "certificate-authority-data": btoa(ca) } }],
    users: [{ name: server, user: { token } }],
    contexts: contexts.map((name) => ({ name, context: { cluster: server, user: server } })),
  });
}

/** Starts a real control plane on free loopback ports, with a stand-in for what nodes would report. */
export async function startCluster({ dir, env, contexts }: ClusterOptions): Promise<LabCluster> {
  mkdirSync(dir, { recursive: true });
  const write = (name: string, text: string): string => {
    writeFileSync(path.join(dir, name), text, { mode: 0o600 });
    return path.join(dir, name);
  };
  const stops: (() => Promise<void>)[] = [];
  const stop = async (): Promise<void> => {
    for (const one of stops.toReversed()) await one();
  };
  const start = async (command: string, flags: object, ready: () => Promise<boolean>): Promise<void> => {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const server: Server = await startServer({ command, args, env, cwd: dir, ready }).catch(async (thrown) => {
      await stop();
      throw thrown;
    });
    stops.push(server.stop);
  };

  const [etcdPort, peerPort] = [await freePort(), await freePort()];
  const [etcd, peer] = [`http://127.0.0.1:${etcdPort}`, `http://127.0.0.1:${peerPort}`];
  const etcdFlags = {
    "data-dir": "etcd",
    "listen-client-urls": etcd,
    "advertise-client-urls": etcd,
    "listen-peer-urls": peer,
    "initial-advertise-peer-urls": peer,
    "initial-cluster": `default=${peer}`,
    "unsafe-no-fsync": true,
  };
  await start("etcd", etcdFlags, () => listening(etcdPort));

  const port = await freePort();
  const [token, tenantToken] = [randomUUID(), randomUUID()];
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const signingKey = write("accounts.key", privateKey.export({ type: "sec1", format: "pem" }).toString());
  // The server makes its own certificate as it starts.
  const readAccess = (): Access => ({
    server: `https://127.0.0.1:${port}`,
    ca: readFileSync(path.join(dir, "certs/apiserver.crt"), "utf8"),
    token,
  });
  const serverFlags = {
    "etcd-servers": etcd,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "endpoint-reconciler-type": "none",
    "secure-port": port,
    "cert-dir": "certs",
    "token-auth-file": write("tokens.csv", `${token},admin,admin,system:masters\n${tenantToken},tenant,tenant\n`),
    "authorization-mode": "RBAC",
    "service-account-issuer": "https://127.0.0.1",
    "service-account-key-file": signingKey,
    "service-account-signing-key-file": signingKey,
    "service-cluster-ip-range": "10.96.0.0/16",
    "enable-priority-and-fairness": false,
  };
  await start("kube-apiserver", serverFlags, async () => {
    const api = apiOf(readAccess());
    return (await api("GET", "/readyz")) === "ok" && (await api("GET", "/api/v1/namespaces/default")) !== undefined;
  });

  const access = readAccess();
  const api = apiOf(access);
  // Without these a namespace never finishes deleting. The workloads' own controllers would fight the stand-in.
  const managerFlags = {
    kubeconfig: write("manager.kubeconfig", kubeconfigText(access, ["lab"], "lab")),
    controllers: "namespace,serviceaccount,pvc-protection",
    "leader-elect": false,
    "secure-port": 0,
  };
  await start("kube-controller-manager", managerFlags, async () => {
    return (await api("GET", "/api/v1/namespaces/default/serviceaccounts/default")) !== undefined;
  });
  stops.push(startController(() => reportWorkloads(api)));

  return { access, api, kubeconfig: write("kubeconfig", kubeconfigText(access, contexts)), tenantToken, stop };
}
