/** One of Pulumi's URLs for a backend or a key, after its scheme. `URL` would reject an ARN in place of the host. */
export function splitUrl(url: string): { place: string; options: URLSearchParams } {
  const [, place = "", query] = /^\w+:\/\/([^?]*)\??(.*)$/s.exec(url) ?? [];
  return { place: place.replace(/(%[\da-f]{2})+/gi, decodeURIComponent), options: new URLSearchParams(query) };
}
