import { Failure } from "../../core/diagnostics.ts";
import { cached } from "../../core/once.ts";
import type { Value } from "../../core/values.ts";
import { listAt, mapAt, textAt, valueAt } from "../value-at.ts";
import type { Cluster } from "./cluster.ts";
import { addressOf, groupOf, type Ref, refOf, uidOf } from "./objects.ts";
import { describeCondition } from "./readiness.ts";

const MAX_EXPLAINED = 10;
const MAX_DEPTH = 5;
const MAX_EVENTS = 4;
const MAX_PODS = 3;

interface Problem {
  readonly line: string;
  readonly object?: Value;
}

/** Describes each problem with its object's failing conditions and last events, and those of its parts. */
export async function explain(cluster: Cluster, problems: readonly Problem[]): Promise<string> {
  const lists = new Map<string, Promise<readonly Value[]>>();
  const list = (resource: string, namespace: string): Promise<readonly Value[]> =>
    cached(lists, `${resource}/${namespace}`, () => cluster.list(resource, namespace));

  const partsOf = async (object: Value): Promise<{ ref: Ref; part?: Value }[]> => {
    const { namespace } = refOf(object);
    const labels = Object.entries(mapAt(object, "spec", "selector", "matchLabels"));
    if (labels.length > 0 && valueAt(object, "spec", "template")) {
      return (await list("pods", namespace))
        .filter((pod) => labels.every(([key, value]) => valueAt(pod, "metadata", "labels", key) === value))
        .filter((pod) => troubles(pod).length > 0)
        .slice(0, MAX_PODS)
        .map((part) => ({ ref: refOf(part), part }));
    }
    const kinds = await cluster.kinds();
    const refs = composedBy(object).map((reference) => {
      const type = { group: groupOf(textAt(reference, "apiVersion")), kind: textAt(reference, "kind") };
      const home = kinds.find(type)?.namespaced ? textAt(reference, "namespace") || namespace : "";
      return { ...type, name: textAt(reference, "name"), namespace: home };
    });
    const found = await cluster.get(refs);
    return refs.map((ref) => ({ ref, part: found.get(addressOf(ref)) }));
  };

  const detail = async (object: Value, line: string, depth: number): Promise<string[]> => {
    const events = (await list("events", refOf(object).namespace || "default"))
      .filter((event) => textAt(event, "involvedObject", "uid") === uidOf(object))
      .toSorted((a, b) => timeOf(a).localeCompare(timeOf(b)))
      .slice(-MAX_EVENTS)
      .map((event) => `event: ${["type", "reason", "message"].map((key) => textAt(event, key)).join(": ")}`);
    const lines = [...troubles(object).filter((trouble) => !line.endsWith(trouble)), ...events];
    try {
      for (const { ref, part } of depth < MAX_DEPTH ? await partsOf(object) : []) {
        if (part === undefined) lines.push(`${addressOf(ref)}: it does not exist`);
        else if (troubles(part).length > 0 || listAt(part, "status", "conditions").length === 0) {
          lines.push(...(await detail(part, addressOf(ref), depth + 1)));
        }
      }
    } catch (thrown) {
      // Those who may make a claim often may not read what it is composed of.
      if (!(thrown instanceof Failure)) throw thrown;
      lines.push(`its parts can't be read: ${thrown.message.split("\n").at(-1)}`);
    }
    return [line, ...lines.map((text) => `  ${text}`)];
  };

  const lines: string[] = [];
  for (const [index, { line, object }] of problems.entries()) {
    lines.push(...(object && index < MAX_EXPLAINED ? await detail(object, line, 0) : [line]));
  }
  return lines.join("\n");
}

/** A claim names its composite, and a composite its resources: under `spec.crossplane` from Crossplane 2 on. */
function composedBy(object: Value): Value[] {
  return [
    valueAt(object, "spec", "resourceRef") ?? null,
    ...listAt(object, "spec", "resourceRefs"),
    ...listAt(object, "spec", "crossplane", "resourceRefs"),
  ].filter((reference) => textAt(reference, "name") !== "");
}

function troubles(object: Value): string[] {
  const isBad = (condition: Value): boolean =>
    (textAt(condition, "status") === "True") === /Fail|Stalled|Remaining/.test(textAt(condition, "type"));
  const containers = ["initContainerStatuses", "containerStatuses"].flatMap((key) => listAt(object, "status", key));
  const stuck = containers.flatMap((container) => {
    const state = valueAt(container, "state", "waiting") ?? valueAt(container, "state", "terminated");
    const why = [textAt(state, "reason"), textAt(state, "message")].filter(Boolean).join(": ");
    return why === "" || why === "Completed" ? [] : [`container ${textAt(container, "name")}: ${why}`];
  });
  return [...listAt(object, "status", "conditions").filter(isBad).map(describeCondition), ...stuck];
}

function timeOf(event: Value): string {
  return textAt(event, "lastTimestamp") || textAt(event, "eventTime");
}
