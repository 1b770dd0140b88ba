import { execFileSync } from "node:child_process";
import { chownSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import path from "node:path";
import type { Environment } from "./environment.ts";
import { freePort, type Server, startServer } from "./server.ts";

const NOBODY = 65534;

export interface Postgres extends Server {
  /** For its one user. The password is in it. */
  url: string;
  /** Runs a statement, and gives its rows as text. */
  query: (sql: string) => string;
}

/** Starts a real PostgreSQL on a free loopback port. */
export async function startPostgres(env: Environment, password: string): Promise<Postgres> {
  // It refuses to run as root, so its files can't be in a folder that only the caller may enter.
  const dir = mkdtempSync(path.join(tmpdir(), "lab-postgres-"));
  const user = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  if (user) chownSync(dir, user.uid, user.gid);
  writeFileSync(path.join(dir, "password"), password);
  const options = { env, cwd: dir, ...user };
  const setup = ["--username=lab", "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "--no-locale", "data"];
  execFileSync("initdb", setup, { ...options, stdio: "pipe" });

  const port = await freePort();
  const url = `postgres://lab:${password}@127.0.0.1:${port}/postgres?sslmode=disable`;
  const query = (sql: string): string =>
    execFileSync("psql", [url, "-XAtc", sql], { env, encoding: "utf8", stdio: "pipe" }).trim();
  const server = await startServer({
    ...options,
    command: "postgres",
    args: ["-D", "data", "-F", "-h", "127.0.0.1", "-p", String(port), "-k", ""],
    ready: async () => query("select 1") === "1",
  });
  const stop = async (): Promise<void> => {
    await server.stop();
    rmSync(dir, { recursive: true, force: true, maxRetries: 5 });
  };
  return { pid: server.pid, stop, url, query };
}
