import satisfies from "semver/functions/satisfies.js";
import minVersion from "semver/ranges/min-version.js";
import type { Estate } from "./estate.ts";
import type { Settings } from "./settings.ts";

export interface Installer {
  readonly program: string;
  /** Puts it in the folder `$bin`, on Linux x86-64. */
  readonly script: string;
  /** Its makers' GitHub action, where they have one. */
  readonly action?: { readonly uses: string; readonly with: Readonly<Record<string, string | boolean>> };
}

interface Recipe {
  /** The version that stackctl is tested with. */
  readonly tested: string;
  install(version: string): Omit<Installer, "program">;
}

const GET = "curl --fail --silent --show-error --location --retry 3";
const release = (repository: string, version: string): string =>
  `https://github.com/${repository}/releases/download/v${version}`;
const binary = (url: string, name: string): string => `${GET} ${url} --output "$bin/${name}"\nchmod +x "$bin/${name}"`;
const tarball = (url: string, member: string): string => `${GET} ${url} | tar -xz -C "$bin" ${member}`;

// The actions' wrappers would change the tools' output and exit codes, and keep signals from them.
const RECIPES: Readonly<Record<string, Recipe>> = {
  tofu: {
    tested: "1.11.5",
    install: (version) => ({
      script: tarball(`${release("opentofu/opentofu", version)}/tofu_${version}_linux_amd64.tar.gz`, "tofu"),
      action: { uses: "opentofu/setup-opentofu@v2", with: { tofu_version: version, tofu_wrapper: false } },
    }),
  },
  terraform: {
    tested: "1.15.5",
    install: (version) => ({
      script: `${GET} https://releases.hashicorp.com/terraform/${version}/terraform_${version}_linux_amd64.zip --output "$bin/terraform.zip"
unzip -q "$bin/terraform.zip" terraform -d "$bin"`,
      action: { uses: "hashicorp/setup-terraform@v4", with: { terraform_version: version, terraform_wrapper: false } },
    }),
  },
  pulumi: {
    tested: "3.125.0",
    install: (version) => ({
      script: tarball(
        `${release("pulumi/pulumi", version)}/pulumi-v${version}-linux-x64.tar.gz`,
        "--strip-components=1",
      ),
      action: { uses: "pulumi/actions@v7", with: { "pulumi-version": version } },
    }),
  },
  ansible: {
    tested: "2.20.3",
    install: (version) => ({
      script: `command -v pipx > /dev/null || { apt-get update -q && apt-get install -qy pipx; }
PIPX_HOME="$bin/.pipx" PIPX_BIN_DIR="$bin" pipx install ansible-core==${version}`,
    }),
  },
  kubectl: {
    tested: "1.34.3",
    install: (version) => ({
      script: binary(`https://dl.k8s.io/release/v${version}/bin/linux/amd64/kubectl`, "kubectl"),
    }),
  },
  sops: {
    tested: "3.13.1",
    install: (version) => ({
      script: binary(`${release("getsops/sops", version)}/sops-v${version}.linux.amd64`, "sops"),
    }),
  },
  conftest: {
    tested: "0.68.0",
    install: (version) => ({
      script: tarball(
        `${release("open-policy-agent/conftest", version)}/conftest_${version}_Linux_x86_64.tar.gz`,
        "conftest",
      ),
    }),
  },
};

export function canInstall(program: string): boolean {
  return Object.hasOwn(RECIPES, program);
}

/** Versions are exact, so that a plan and its apply run the same one. */
export function installers({ programs }: Pick<Estate, "programs">): Installer[] {
  return Object.entries(RECIPES).flatMap(([program, { tested, install }]) => {
    if (!programs.has(program)) return [];
    const range = programs.get(program) ?? "*";
    return { program, ...install(satisfies(tested, range) ? tested : (minVersion(range)?.version ?? tested)) };
  });
}

/** stackctl is in no package registry, and whatever has its name there is someone else's. So there is no default. */
export function installStackctl({ install }: Settings): string {
  return (
    install ??
    `if ! command -v stackctl > /dev/null; then
  echo "stackctl is not on this runner. Say how to install it: stackctl ci generate --install COMMAND" >&2
  exit 1
fi`
  );
}
