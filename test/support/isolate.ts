import { devNull } from "node:os";
import { afterAll, vi } from "vitest";
import { SAFE_AWS, SAFE_OTHER_CLOUDS } from "../../lab/environment.ts";

const CLOUD_SETTING = /^(AWS_|GOOGLE_|GCLOUD_|CLOUDSDK_|STORAGE_EMULATOR_HOST$|ARM_|AZURE_)/i;
const TOOL_SETTING = /^(TF_|TG_|PULUMI_|GITHUB_|STACKCTL_|KUBECONFIG$|(HTTPS?|ALL|NO)_PROXY$)/i;

// A worker runs one test file after another. Each gets its own copy of our modules, and the environment as it was.
vi.resetModules();
const inherited = { ...process.env };
afterAll(() => {
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, inherited);
});

// A client made inside a test reads this process's environment, so it must be as harmless as a child's.
for (const name of Object.keys(process.env)) {
  if (CLOUD_SETTING.test(name) || TOOL_SETTING.test(name)) delete process.env[name];
}
Object.assign(process.env, SAFE_AWS, SAFE_OTHER_CLOUDS, {
  AWS_CONFIG_FILE: devNull,
  AWS_SHARED_CREDENTIALS_FILE: devNull,
});
