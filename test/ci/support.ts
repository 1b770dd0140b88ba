import { delimiter } from "node:path";
import { BIN } from "../support/cli.ts";
import { tempDir, writeFiles } from "../support/lab.ts";

/** An environment with `stackctl` on its PATH, and these scripts too. */
export function withStackctl(env: Record<string, string>, scripts: Record<string, string> = {}) {
  const bin = writeFiles(tempDir(), { stackctl: `#!/bin/sh\nexec node '${BIN}' "$@"\n`, ...scripts });
  return { ...env, PATH: [bin, env.PATH].join(delimiter) };
}

export const ACCOUNTS = { shared: "111111111111", dev: "222222222222", prod: "333333333333" };

const aws = (name: keyof typeof ACCOUNTS) => `aws: {account: "${ACCOUNTS[name]}", role: deploy, plan_role: read-only}`;

/** `shared/dns`, and an `app` that reads it in dev and in gated prod, each environment in an account of its own. */
export function shopFiles(bucket: string, dir = ""): Record<string, string> {
  const files = {
    "stackctl.yaml": `version: 1
project: shop
aws: {region: us-east-1}
state: {bucket: "${bucket}-\${env.slug}", lock: s3}
`,
    "live/shared/env.yaml": `${aws("shared")}\nstacks:\n  dns: {source: modules/dns, inputs: {domain: shop.example}}\n`,
    "live/_app.yaml": `stacks:
  app:
    source: modules/app
    inputs:
      host: \${env.name}.\${outputs["shared/dns"].domain}
      zone: \${outputs["shared/dns"].zone}
      image: \${release.image}
`,
    "live/dev/env.yaml": `import: [live/_app.yaml]\n${aws("dev")}\nrelease:\n  image: shop:2\n`,
    "live/prod/env.yaml": `import: [live/_app.yaml]\n${aws("prod")}\npromotion: {from: dev, gate: true}\nrelease:\n  image: shop:1\n`,
    "modules/dns/main.tf": `variable "domain" { type = string }
resource "terraform_data" "this" { input = "zone of \${var.domain}" }
output "domain" { value = var.domain }
output "zone" { value = terraform_data.this.output }
`,
    "modules/app/main.tf": `variable "host" { type = string }
variable "zone" { type = string }
variable "image" { type = string }
resource "terraform_data" "this" { input = { host = var.host, zone = var.zone, image = var.image } }
output "running" { value = terraform_data.this.output }
`,
  };
  return Object.fromEntries(Object.entries(files).map(([path, text]) => [dir + path, text]));
}
