import { fileURLToPath } from "node:url";

/** A file that the package ships. This module is two folders deep both in `src/` and in the bundle. */
export function packageFile(path: string): string {
  return fileURLToPath(new URL(`../../${path}`, import.meta.url));
}
