import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import path from "node:path";
import { type Environment, TOOLS } from "./environment.ts";
import { freePort, listening, type Server, startServer } from "./server.ts";

export interface Sshd extends Server {
  port: number;
  /** The text of the one key that it accepts, for the user who started it. */
  privateKey: string;
  /** A known_hosts file with its host key. */
  knownHosts: string;
  /** Its variables in an Ansible inventory. They check its host key, and read nothing of the user's own ~/.ssh. */
  hostVars: Record<string, string | number | boolean>;
}

/** Starts a real sshd on a free loopback port, with its keys and home in `dir`. */
export async function startSshd(dir: string, env: Environment): Promise<Sshd> {
  mkdirSync(dir, { recursive: true, mode: 0o700 });
  if (process.getuid?.() === 0) preparePrivilegeSeparation();
  const file = (name: string): string => path.join(dir, name);
  for (const key of ["host_key", "user_key"]) {
    execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-C", "lab", "-f", file(key)], { env });
  }
  const port = await freePort();
  const user = userInfo().username;
  writeFileSync(file("known_hosts"), `[127.0.0.1]:${port} ${readFileSync(file("host_key.pub"), "utf8")}`);
  writeFileSync(
    file("ssh_config"),
    `UserKnownHostsFile "${file("known_hosts")}"\nStrictHostKeyChecking yes\nIdentitiesOnly yes\nIdentityFile none\n`,
  );
  const settings = [
    `ListenAddress 127.0.0.1:${port}`,
    `HostKey "${file("host_key")}"`,
    `AuthorizedKeysFile "${file("user_key.pub")}"`,
    `AllowUsers ${user}`,
    "AuthenticationMethods publickey",
    "DisableForwarding yes",
    "PermitUserRC no",
    "PidFile none",
    // The keys are under the temporary folder, which anyone may write to.
    "StrictModes no",
    // Every client is on loopback, so one test's wrong key would shut the others out.
    "PerSourcePenalties no",
    `SetEnv "HOME=${dir}"`,
    "Subsystem sftp internal-sftp",
  ];
  writeFileSync(file("sshd_config"), `${settings.join("\n")}\n`);
  const server = await startServer({
    // sshd insists on an absolute path.
    command: path.join(TOOLS, "bin/sshd"),
    args: ["-D", "-e", "-f", file("sshd_config")],
    env,
    ready: () => listening(port),
  });
  return {
    ...server,
    port,
    privateKey: readFileSync(file("user_key"), "utf8"),
    knownHosts: file("known_hosts"),
    hostVars: {
      ansible_host: "127.0.0.1",
      ansible_port: port,
      ansible_user: user,
      ansible_ssh_common_args: `-F "${file("ssh_config")}"`,
      ansible_python_interpreter: path.join(TOOLS, "bin/python3"),
      ansible_remote_tmp: file("tmp"),
      ansible_pipelining: true,
    },
  };
}

/** Run by root, as in a container, sshd needs the locked account and empty folder that its system package would add. */
function preparePrivilegeSeparation(): void {
  mkdirSync("/var/empty", { recursive: true, mode: 0o755 });
  if (spawnSync("id", ["sshd"]).status === 0) return;
  // If this fails, sshd itself says what it lacks.
  spawnSync("/usr/sbin/useradd", ["--system", "--home-dir", "/var/empty", "--shell", "/usr/sbin/nologin", "sshd"]);
}
