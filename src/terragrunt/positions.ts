import type { Position } from "../core/diagnostics.ts";
import type { Config } from "./config.ts";

/** Where a stack's setting is written in a unit, as far as that can be told without evaluating anything. */
export function positionIn(config: Config, [setting, key]: readonly string[]): Position | undefined {
  const { merged } = config;
  const last = <T>(find: (layer: (typeof merged.layers)[number]) => T | undefined): T | undefined =>
    merged.layers.map(find).findLast((found) => found !== undefined);
  const attribute = (name: string): Position | undefined => last(({ top }) => top.fields.get(name))?.at;
  const block = (type: string): Position | undefined =>
    last(({ top }) => top.blocks(type).find(({ label }) => label === (key ?? label)))?.at;
  switch (setting) {
    case "source":
      return config.source()?.at;
    case "inputs":
      return (
        last((layer) =>
          config
            .inputs()
            .piecesOf(layer)
            .findLast((piece) => piece.key === key),
        )?.cell.at ?? attribute("inputs")
      );
    case "generate":
      return block("generate");
    case "protect":
      return attribute("prevent_destroy");
    case "unit":
      return attribute(key ?? "");
    case "state":
      return last(({ top }) => top.blocks("remote_state")[0])?.at;
    default:
      return merged.terraform()?.at;
  }
}
