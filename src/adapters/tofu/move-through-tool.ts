import { failure } from "../../core/diagnostics.ts";
import { parseJson, stringifyJson } from "../../core/json.ts";
import { canonical } from "../../core/stored-value.ts";
import { Numeral, type ValueMap } from "../../core/values.ts";
import type { StateAccess } from "../contract/index.ts";
import { listAt, mapAt } from "../value-at.ts";
import type { BackendFolder } from "./backend-folder.ts";
import type { BackendFolders } from "./backend-folders.ts";
import { isOtherBackend } from "./other-backend.ts";
import { isEmpty, parseState, removeState, type StateFile } from "./state.ts";
/** Moves state to or from a backend that only the tool can reach. It is safe to repeat after being cut off. */
export async function moveThroughTool(from: StateAccess, to: StateAccess, folders: BackendFolders): Promise<void> {
  if (from.location.uri === to.location.uri) return;
  const [source, target] = [await folders.of(from), await folders.of(to)];
  const original = await pull(source, from);
  if (original === undefined || isEmpty(original.file)) return;
  const present = await pull(target, to);
  if (present && !isEmpty(present.file) && present.content !== original.content) {
    throw failure("state-exists", `${to.location.uri} holds a different state from ${from.location.uri}`, {
      hint: "nothing was removed: destroy or forget the one that you don't want, then move again",
    });
  }

  // A higher serial makes the tool write even where the target has this state already, so that the check below can
  // tell whether the two locations are one and the same.
  const lineage = present && !isEmpty(present.file) ? present.file.lineage : original.file.lineage;
  const serial = Math.max(original.file.serial, present?.file.serial ?? 0) + 1;
  await target.push(stringifyJson({ ...original.document, lineage, serial: Numeral.of(serial) }));
  const [copy, again] = [await pull(target, to), await pull(source, from)];
  if (copy?.content !== original.content) {
    const message = `the copy at ${to.location.uri} differs from ${from.location.uri}, which was kept`;
    throw failure("state-move-failed", message, { hint: "check that nothing else is using either, and move again" });
  }
  if (again?.version !== original.version) {
    if (again?.version === copy.version && again.content === copy.content) return;
    throw failure("state-changed", `${from.location.uri} changed while it was being moved`, {
      hint: `nothing was removed: delete the outdated copy at ${to.location.uri}, then move again`,
    });
  }

  if (!isOtherBackend(from.location)) return removeState(from);
  // The tool has no command that deletes a state, so the old one is emptied.
  const emptied = { outputs: {}, resources: [], check_results: null, serial: Numeral.of(original.file.serial + 1) };
  await source.push(stringifyJson({ ...original.document, ...emptied }));
}

interface Pulled {
  readonly file: StateFile;
  readonly document: ValueMap;
  readonly version: string;
  /** All of its resources and outputs, for comparing. */
  readonly content: string;
}

async function pull(folder: BackendFolder, { location }: StateAccess): Promise<Pulled | undefined> {
  const text = await folder.pull();
  if (text === undefined) return undefined;
  const file = parseState(text, location.uri);
  const document = mapAt(parseJson(text));
  const content = canonical([mapAt(document, "outputs"), listAt(document, "resources")]);
  return { file, document, version: `${file.lineage}/${file.serial}`, content };
}
