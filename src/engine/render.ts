import { gather } from "../core/diagnostics.ts";
import { fromPlain } from "../core/json.ts";
import { redact, type Value, type ValueMap } from "../core/values.ts";
import { shownAddress } from "../host/sources/index.ts";
import { answerFrom, appliedOutputs } from "./outputs.ts";
import { resolveInputs } from "./resolve.ts";
import { knownEntries, type Stack } from "./stack.ts";

const PLAIN_KEYS = ["env_vars", "generate", "reads", "hooks", "retry", "timeout", "protect", "policy"];

/** The final settings of stacks, by id, with their dependencies' applied outputs and with no secret. */
export async function render(stacks: readonly Stack[]): Promise<ValueMap> {
  const settings = await gather(stacks.map(finalSettings));
  return Object.fromEntries(
    stacks.map(({ id, workspace }, index) => [id, redact(workspace.masker.conceal(settings[index] ?? null))]),
  );
}

async function finalSettings(stack: Stack): Promise<Value> {
  const { tool, source, labels, aws } = await stack.outline();
  const view = stack.definition.view(answerFrom(appliedOutputs(stack.workspace)));
  const keys = [tool, ...PLAIN_KEYS];
  const values = await gather(keys.map((key) => view.setting(key)));
  const rest = Object.fromEntries(keys.map((key, index) => [key, values[index]]));
  const module = { ...(await stack.folder()), generated: knownEntries(rest.generate) };
  const { planRole, externalId, ...identity } = aws;
  const unlessEmpty = (map: object): object | undefined =>
    Object.values(map).some((value) => value !== undefined) ? map : undefined;
  return fromPlain({
    tool,
    source: stack.workspace.masker.mask(shownAddress(source)),
    labels: unlessEmpty(labels),
    aws: unlessEmpty({ ...identity, plan_role: planRole, external_id: externalId }),
    state: (await stack.state.access()).location.uri,
    depends_on: (await stack.dependencies()).map(({ id }) => id),
    inputs: await resolveInputs(stack, view, module, knownEntries(rest.env_vars)),
    ...rest,
  });
}
