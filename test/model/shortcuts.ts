import { createHash } from "node:crypto";
import * as fs from "node:fs";
import { readYaml as parse } from "../../src/config/yaml.ts";

// Each of these does the job of the real one in less time.

export function scryptSync(text: string, salt: string): Buffer {
  return createHash("sha256").update(salt).update(text).digest();
}

export function scrypt(
  text: string,
  salt: string,
  _bytes: number,
  _cost: object,
  done: (...result: unknown[]) => void,
) {
  done(null, scryptSync(text, salt));
}

export async function pause(): Promise<void> {}

const documents = new Map<string, ReturnType<typeof parse>>();

export const readYaml: typeof parse = (text, file, ...rest) => {
  if (documents.size > 100) documents.clear();
  if (!documents.has(file + text)) documents.set(file + text, parse(text, file, ...rest));
  return documents.get(file + text)!;
};

/** A trip through the thread pool costs more than the call itself, and ends in no fixed order. */
const inThisThread =
  (call: (...args: any[]) => unknown) =>
  async (...args: unknown[]) =>
    call(...args);

export const lstat = inThisThread(fs.lstatSync);
export const mkdir = inThisThread(fs.mkdirSync);
export const readdir = inThisThread(fs.readdirSync);
export const readFile = inThisThread(fs.readFileSync);
export const realpath = inThisThread(fs.realpathSync.native);
export const stat = inThisThread(fs.statSync);
export const createReadStream = (path: string) => [fs.readFileSync(path)];

/** For `write-file-atomic`. */
export default Object.assign(inThisThread(fs.writeFileSync), { sync: fs.writeFileSync });
