// The lab's build of Pulumi comes without a Node.js language host, so this stands in for it. The engine, the SDK and
// the programs are the real ones.
const { spawn } = require("node:child_process");
const path = require("node:path");
const grpc = require("@grpc/grpc-js");
const { LanguageRuntimeService } = require("@pulumi/pulumi/proto/language_grpc_pb");
const { GetRequiredPluginsResponse, RunResponse } = require("@pulumi/pulumi/proto/language_pb");
const { PluginInfo } = require("@pulumi/pulumi/proto/plugin_pb");

/** How the SDK exits once it has told the engine of an error. */
const ALREADY_REPORTED = 32;
const engine = process.argv.at(-1);

function run({ request }, reply) {
  const info = request.getInfo();
  const flags = {
    engine,
    monitor: request.getMonitorAddress(),
    organization: request.getOrganization(),
    project: request.getProject(),
    stack: request.getStack(),
    parallel: request.getParallel(),
    pwd: info.getProgramDirectory(),
  };
  const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
  if (request.getDryrun()) args.push("--dry-run");
  const program = spawn(
    process.execPath,
    [...process.execArgv, path.join(__dirname, "run-program.js"), ...args, info.getEntryPoint()],
    {
      stdio: ["pipe", "inherit", "inherit"],
      // Lets a program in a temporary folder find the SDK.
      env: { ...process.env, NODE_PATH: path.join(__dirname, "../../node_modules") },
    },
  );
  const config = Object.fromEntries(request.getConfigMap().toArray());
  program.stdin.end(JSON.stringify({ config, secretKeys: request.getConfigsecretkeysList() }));
  program.on("close", (code, signal) => {
    // An empty reply means success, after which the engine deletes every resource that wasn't registered.
    const response = new RunResponse();
    if (code === ALREADY_REPORTED) response.setBail(true);
    else if (code !== 0) response.setError(`Program exited with non-zero exit code: ${code ?? signal}`);
    reply(null, response);
  });
}

const server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
server.addService(LanguageRuntimeService, {
  run,
  getPluginInfo: (_call, reply) => reply(null, new PluginInfo()),
  getRequiredPlugins: (_call, reply) => reply(null, new GetRequiredPluginsResponse()),
});
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(String(port));
});
