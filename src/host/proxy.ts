import type { Agent } from "node:http";
import { HttpsProxyAgent } from "https-proxy-agent";
import { getProxyForUrl } from "proxy-from-env";

/** The way to an https address where HTTPS_PROXY applies. The tools honour that variable; Node by itself does not. */
export function proxyAgent(url: string): Agent | undefined {
  const proxy = url.startsWith("https:") && getProxyForUrl(url);
  return proxy ? new HttpsProxyAgent(proxy, { keepAlive: true }) : undefined;
}
