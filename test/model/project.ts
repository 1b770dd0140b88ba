/** What a stack may have, and the forms that each feature takes. A feature that is left out is off. */
export const FEATURES = {
  code: ["v2", "v3"],
  size: ["small", "large"],
  /** A change of zone replaces the server, which then has a new id. */
  zone: ["a", "b"],
  upstream: ["output", "depends_on"],
  list: ["deny allow", "allow deny"],
  set: ["deny allow", "allow deny", "allow"],
  password: ["ssm", "secret", "getenv", "output"],
  before_apply: ["migrate", "seed", "project.dir"],
  after_apply: ["smoke-test", "notify"],
  env_vars: ["blue", "green", "output", "token"],
  generate: ["blue", "green", "output"],
  image: ["release"],
  retry: ["on"],
  protect: ["on"],
} as const;

export type Feature = keyof typeof FEATURES;
export type Features = { readonly [F in Feature]?: (typeof FEATURES)[F][number] };

/** A stack keeps its role when it is renamed. It may use the outputs of the role before its own. */
export const ROLES = ["net", "db", "app"] as const;
export type Role = (typeof ROLES)[number];
export type EnvName = "dev" | "prod";

/** What the user's files say. An edit makes a new one. */
export interface Project {
  readonly name: string;
  readonly bucket: string;
  readonly prod?: "open" | "gated";
  readonly images: Readonly<Record<EnvName, string>>;
  readonly stacks: readonly (Features & { readonly name: string })[];
}

/** One stack in one environment. */
export interface Stack {
  readonly id: string;
  /** `ENVIRONMENT/ROLE`. Its resources carry this, whatever the stack is called. */
  readonly label: string;
  readonly env: EnvName;
  readonly role: Role;
  readonly features: Features;
  readonly upstream?: Stack;
}

export function stacksOf(project: Project): Stack[] {
  const environments: EnvName[] = project.prod ? ["dev", "prod"] : ["dev"];
  return environments.flatMap((env) => {
    const stacks: Stack[] = [];
    for (const [index, { name, ...features }] of project.stacks.entries()) {
      const role = ROLES[index]!;
      const upstream = usesUpstream(features) ? stacks.at(-1) : undefined;
      stacks.push({ id: `${env}/${name}`, label: `${env}/${role}`, env, role, features, upstream });
    }
    return stacks;
  });
}

function usesUpstream(features: Features): boolean {
  return Boolean(features.upstream ?? features.list ?? features.set) || Object.values(features).includes("output");
}

/** A stack and all that it depends on. */
export function chainOf(stack: Stack | undefined): Stack[] {
  return stack ? [stack, ...chainOf(stack.upstream)] : [];
}

/** What a stack's settings take from outside. The files hold expressions for these, and the oracle has their values. */
export type Terms = Record<
  "label" | "upstreamId" | "upstreamPassword" | "ssm" | "secret" | "getenv" | "token" | "dir" | "image",
  string
>;

/** The settings that decide what an apply does. */
export function settingsOf({ features, upstream }: Stack, terms: Terms) {
  const id = upstream ? terms.upstreamId : "none";
  const forms: Record<string, string> = { output: id, token: terms.token, "project.dir": terms.dir };
  const text = (form: string | undefined) => form && (forms[form] ?? form);
  const hook = (form: string | undefined) => form && [["hook", terms.label, text(form)!]];
  const passwords = { ...terms, output: upstream ? terms.upstreamPassword : undefined };
  return {
    inputs: {
      label: terms.label,
      size: features.size,
      zone: features.zone,
      upstream: features.upstream === "output" ? id : undefined,
      list: features.list && [...features.list.split(" "), id],
      set: features.set && [...features.set.split(" "), id],
      password: features.password && passwords[features.password],
      image: features.image && terms.image,
    },
    env_vars: features.env_vars && { MODE: text(features.env_vars) },
    generate: features.generate && { "generated.txt": text(features.generate) },
    hooks: (features.before_apply ?? features.after_apply) && {
      before_apply: hook(features.before_apply),
      after_apply: hook(features.after_apply),
    },
  };
}

/** Each version has another length, so that no cache can take one for another within a tick of the clock. */
export function codeOf({ role, features }: Stack): string {
  return `${role} ${{ v1: "v1", v2: "v2.0", v3: "v3.0.0" }[features.code ?? "v1"]}`;
}

/** The repository's files by their paths. JSON is YAML. */
export function filesOf(project: Project): Record<string, string> {
  const stacks = stacksOf(project).filter(({ env }) => env === "dev");
  const state = { bucket: project.bucket, lock: "s3" };
  const promotion = { from: "dev", gate: project.prod === "gated" };
  const documents = {
    "stackctl.yaml": { version: 1, project: project.name, aws: { region: "eu-west-1" }, state },
    "live/stacks.yaml": { stacks: Object.fromEntries(stacks.map((stack) => [nameOf(stack), entryOf(stack)])) },
    "live/dev/env.yaml": { release: { image: project.images.dev } },
    ...(project.prod && { "live/prod/env.yaml": { promotion, release: { image: project.images.prod } } }),
  };
  return Object.fromEntries([
    ...Object.entries(documents).map(([path, document]) => [path, JSON.stringify(document)]),
    ...stacks.map((stack) => [`modules/${stack.role}/code.txt`, codeOf(stack)]),
  ]);
}

const nameOf = ({ id }: Stack): string => id.split("/")[1]!;

function entryOf(stack: Stack): object {
  const { role, features } = stack;
  const upstream = stack.upstream && nameOf(stack.upstream);
  return {
    source: `modules/${role}`,
    depends_on: upstream && features.upstream === "depends_on" ? [upstream] : undefined,
    retry: features.retry && { errors: ["throttled"], attempts: 2, delay: "0s" },
    protect: features.protect && true,
    ...settingsOf(stack, {
      label: `\${env.name}/${role}`,
      upstreamId: `\${outputs.${upstream}.id}`,
      upstreamPassword: `\${outputs.${upstream}.password}`,
      ssm: "${ssm('/db')}",
      secret: "${secret(getenv('PHRASE'))}",
      getenv: "${getenv('DB_PASSWORD')}",
      token: "${getenv('CI_TOKEN')}",
      dir: "${project.dir}",
      image: "${release.image}",
    }),
  };
}
