import { existsSync } from "node:fs";
import { resolve } from "node:path";
import { type CloudSettings, WEB_IDENTITY } from "../core/backend.ts";
import { Credential } from "../core/credentials.ts";
import { failure } from "../core/diagnostics.ts";
import { textOf } from "../core/values.ts";
import type { IamSetting } from "./host.ts";
import type { Merged } from "./merge.ts";

/** Who a configuration is in AWS. Each `TG_IAM_*` variable goes over its attribute, and a token counts only with a role. */
export async function awsSettingsOf(merged: Merged): Promise<CloudSettings> {
  const { flags, cwd, onSecret } = merged.own.reading.repository.host;
  const setting = async (name: IamSetting): Promise<string | undefined> =>
    flags.iam?.[name] ?? textOf(await (await merged.scalar(name))?.known());
  const role = await setting("iam_role");
  const token = role && (await setting("iam_web_identity_token"));
  if (!role || !token) return { role };

  const file = resolve(cwd, token);
  if (!existsSync(file)) onSecret(new Credential(token));
  const session = await setting("iam_assume_role_session_name");
  const seconds = Number((await setting("iam_assume_role_duration")) ?? 0);
  if (!Number.isInteger(seconds)) {
    const at = (await merged.scalar("iam_assume_role_duration"))?.at;
    throw failure("invalid-unit", "the duration of the role's session must be a whole number of seconds", { at });
  }
  return { role, [WEB_IDENTITY]: { role, file, token, session, seconds: seconds > 0 ? seconds : undefined } };
}
