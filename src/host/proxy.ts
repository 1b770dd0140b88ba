import type { Agent } from "node:http";
import { getProxyForUrl } from "proxy-from-env";

/** The way to an https address where HTTPS_PROXY applies. The tools honour that variable; Node by itself does not. */
export async function proxyAgent(url: string): Promise<Agent | undefined> {
  const proxy = url.startsWith("https:") && getProxyForUrl(url);
  if (!proxy) return undefined;
  const { HttpsProxyAgent } = await import("https-proxy-agent");
  return new HttpsProxyAgent(proxy, { keepAlive: true });
}
