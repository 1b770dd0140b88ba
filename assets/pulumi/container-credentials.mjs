// Prints a container's AWS credentials in the form that `credential_process` takes.
import { readFileSync } from "node:fs";

const { env } = process;
const tokenFile = env.AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE;
try {
  const token = tokenFile ? readFileSync(tokenFile, "utf8").trim() : env.AWS_CONTAINER_AUTHORIZATION_TOKEN;
  const options = { headers: token ? { authorization: token } : {}, redirect: "error" };
  const response = await fetch(env.AWS_CONTAINER_CREDENTIALS_FULL_URI, options);
  if (!response.ok) throw new Error(`the answer was ${response.status}`);
  const { AccessKeyId, SecretAccessKey, Token, Expiration } = await response.json();
  console.log(JSON.stringify({ Version: 1, AccessKeyId, SecretAccessKey, SessionToken: Token, Expiration }));
} catch (thrown) {
  console.error(`cannot get the container's AWS credentials: ${thrown.message}`);
  process.exitCode = 1;
}
