import { devNull } from "node:os";
import { SAFE_AWS } from "../../lab/environment.ts";

// A client made inside a test reads this process's environment, so it must be as harmless as a child's.
for (const name of Object.keys(process.env)) {
  if (/^(AWS_|TF_|TG_|PULUMI_|GITHUB_|STACKCTL_|KUBECONFIG$|(HTTPS?|ALL|NO)_PROXY$)/i.test(name))
    delete process.env[name];
}
Object.assign(process.env, SAFE_AWS, { AWS_CONFIG_FILE: devNull, AWS_SHARED_CREDENTIALS_FILE: devNull });
