import { expect, test } from "vitest";
import { unready } from "../../../src/adapters/kubernetes/readiness.ts";
import { fromPlain } from "../../../src/core/json.ts";

const condition = (type: string, status: string, more = {}) => ({ conditions: [{ type, status, ...more }] });
const rolled = { observedGeneration: 2, replicas: 2, updatedReplicas: 2, availableReplicas: 2, readyReplicas: 2 };
const nodes = { observedGeneration: 2, desiredNumberScheduled: 3, updatedNumberScheduled: 3, numberAvailable: 3 };
const timedOut = condition("Progressing", "False", { reason: "ProgressDeadlineExceeded" });

test.each([
  ["apps/v1 Deployment", {}, rolled, undefined],
  ["apps/v1 Deployment", { replicas: 0 }, {}, "waiting"],
  ["apps/v1 Deployment", {}, { ...rolled, observedGeneration: 1 }, "waiting"],
  ["apps/v1 Deployment", {}, { ...rolled, replicas: 3 }, "waiting"],
  ["apps/v1 Deployment", {}, { ...rolled, ...timedOut }, "failed"],
  ["apps/v1 Deployment", {}, { ...rolled, ...timedOut, observedGeneration: 1 }, "waiting"],
  ["apps/v1 StatefulSet", {}, { ...rolled, updatedReplicas: 1 }, "waiting"],
  [
    "apps/v1 StatefulSet",
    { updateStrategy: { rollingUpdate: { partition: 1 } } },
    { ...rolled, updatedReplicas: 1 },
    undefined,
  ],
  ["apps/v1 DaemonSet", {}, nodes, undefined],
  ["apps/v1 DaemonSet", {}, { ...nodes, numberAvailable: 2 }, "waiting"],
  ["batch/v1 Job", {}, {}, "waiting"],
  ["batch/v1 Job", { suspend: true }, {}, undefined],
  ["v1 Pod", {}, { phase: "Succeeded" }, undefined],
  ["v1 PersistentVolumeClaim", {}, { phase: "Pending" }, undefined],
  ["pkg.crossplane.io/v1 Provider", {}, condition("Installed", "True"), "waiting"],
  ["example.com/v1 Thing", {}, {}, undefined],
  ["example.com/v1 Thing", {}, condition("Ready", "False"), "waiting"],
  ["example.com/v1 Thing", {}, condition("Ready", "True", { observedGeneration: 1 }), "waiting"],
  ["example.com/v1 Thing", {}, condition("Stalled", "True"), "failed"],
])("a %s with %j and the status %j is %s", (type, spec, status, expected) => {
  const [apiVersion, kind] = type.split(" ");
  const object = { apiVersion, kind, metadata: { generation: 2 }, spec: { replicas: 2, ...spec }, status };
  expect(unready(fromPlain(object))?.state).toBe(expected);
});
