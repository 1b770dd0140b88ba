import { accessSync, constants, existsSync, statfsSync, statSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname } from "node:path";
import { attempt } from "./expected.ts";

/** Folders that any program may write to. The one in memory comes last, because a restart clears it. */
export function spareFolders(): string[] {
  return [...new Set([homedir(), "/var/tmp", tmpdir(), "/dev/shm"])];
}

/** The spare folders that stay writable when the disk of `path` is full, and that have this many bytes free. */
export function foldersOffDisk(path: string, room: number): string[] {
  const device = deviceOf(path);
  const suits = (folder: string): boolean => {
    accessSync(folder, constants.W_OK);
    return deviceOf(folder) !== device && freeBytes(folder) >= room;
  };
  return spareFolders().filter((folder) => attempt(() => suits(folder)));
}

export function freeBytes(folder: string): number {
  const { bavail, bsize } = statfsSync(folder);
  return bavail * bsize;
}

function deviceOf(path: string): number {
  return existsSync(path) ? statSync(path).dev : deviceOf(dirname(path));
}
