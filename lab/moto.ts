import path from "node:path";
import { type Environment, REPOSITORY } from "./environment.ts";
import { freePort, listening, type Server, startServer } from "./server.ts";

export interface Moto extends Server {
  endpoint: string;
}

/** Starts moto, which stands in for AWS, on a free loopback port. */
export async function startMoto(env: Environment): Promise<Moto> {
  const port = await freePort();
  const server = await startServer({
    command: "python",
    args: [path.join(REPOSITORY, "lab/serve_moto.py"), "--host", "127.0.0.1", "--port", String(port)],
    env,
    ready: () => listening(port),
  });
  return { ...server, endpoint: `http://127.0.0.1:${port}` };
}
