/** A path that a playbook, a template or a file of variables may name. */
export interface Reference {
  /** Up to the first part that is computed or has a wildcard. */
  readonly path: string;
  /** The variable that it starts from, if it says. */
  readonly from?: "playbook_dir" | "role_path" | "inventory_dir";
  readonly writes: boolean;
}

const PATH_UPWARDS = /(import_playbook:\s*["']?)?((?:\.\.\/)+[\p{L}\p{N}_@+./-]*)/gu;
const COMMENT = /^[ \t]*[#;].*/gm;

/** `{{ playbook_dir }}/a`, or `playbook_dir ~ '/a'` inside a template. */
const BASE = String.raw`(?:(?:\{\{\s*)?(?<from>playbook_dir|role_path|inventory_dir)\s*(?:\}\}|[~+]\s*["'])/)?`;
const PATH = String.raw`(?<path>[\p{L}\p{N}_@+./-]+)(?![\p{L}\p{N}_@+./:=-])(?<open>[{*?[]|["']\s*[~+])?`;
const VALUE = new RegExp(String.raw`(?:\b(?<key>\w+)(?::[ \t]+|=)|-[ \t]+|[[,(]\s*)(?=["']?${BASE}${PATH})`, "gu");
const LOOKUP = new RegExp(
  String.raw`\b(?:lookup|query|q)\(\s*["'](?:\w+\.)*(?<key>\w+)["']\s*,\s*["']?${BASE}${PATH}`,
  "gu",
);
const WRITING_KEY = /^(dest|password|with_password)$/;

export function withoutComments(text: string): string {
  return text.replace(COMMENT, "");
}

/** The paths that start with `../`, wherever in the text they stand. */
export function pathsUpwards(text: string): { path: string; isPlaybook: boolean }[] {
  return [...text.matchAll(PATH_UPWARDS)].map(([, imports, path = ""]) => ({ path, isPlaybook: !!imports }));
}

/** Most of these name nothing: only a look at the files tells. Of a template, only the lookups count. */
export function referencesIn(text: string, { isTemplate }: { readonly isTemplate: boolean }): Reference[] {
  return [...text.matchAll(LOOKUP), ...(isTemplate ? [] : text.matchAll(VALUE))].flatMap(({ groups = {} }) => {
    const { key = "", from, path: given = "", open } = groups;
    const path = open ? given.slice(0, given.lastIndexOf("/") + 1) : given;
    if (path === "" || path.startsWith("/")) return [];
    const writes = WRITING_KEY.test(key) && (key !== "password" || path.includes("/") || from !== undefined);
    return [{ path, from: from as Reference["from"], writes }];
  });
}
