import type { Agent } from "node:http";
import { HttpsProxyAgent } from "https-proxy-agent";
import { getProxyForUrl } from "proxy-from-env";

/** The agent for an https address to which HTTPS_PROXY applies. The tools honour that variable, but Node does not. */
export function proxyAgent(url: string): Agent | undefined {
  const proxy = url.startsWith("https:") && getProxyForUrl(url);
  return proxy ? new HttpsProxyAgent(proxy, { keepAlive: true }) : undefined;
}
