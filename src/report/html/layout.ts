import { groupBy } from "../../core/group-by.ts";
import { depths } from "../../graph/graph.ts";
import { type Edge, edgesOf, type GraphNode } from "../picture.ts";

export interface Point {
  readonly x: number;
  readonly y: number;
}

/** By its top left corner. */
export interface Box extends Point {
  readonly width: number;
  readonly height: number;
}

export interface Route extends Edge {
  readonly points: readonly Point[];
  readonly label: Point;
}

export interface Layout {
  readonly width: number;
  readonly height: number;
  readonly nodes: ReadonlyMap<string, Box>;
  readonly environments: ReadonlyMap<string, Box>;
  readonly routes: readonly Route[];
  /** True if the layout has no room for the labels of edges. */
  readonly dense: boolean;
}

export interface Measures {
  readonly node: { readonly width: number; readonly height: number };
  label(edge: Edge): { width: number; height: number };
}

/** Dagre's time grows much faster than the graph, and past this its picture is no clearer than a grid. */
const ROUTED_LIMIT = { nodes: 80, edges: 160 };
const MARGIN = 16;
/** Above an environment's stacks, for its name. */
const HEADING = 36;
const GRID = { columnGap: 56, rowGap: 12, rows: 12 };

async function routed(nodes: readonly GraphNode[], edges: readonly Edge[], measures: Measures): Promise<Layout> {
  const { Graph, layout } = await import("@dagrejs/dagre");
  const graph = new Graph({ compound: true });
  graph.setGraph({ rankdir: "LR", nodesep: 22, edgesep: 24, ranksep: 44, marginx: MARGIN, marginy: MARGIN });
  // Dagre uses these names as object keys. The prefixes prevent clashes with each other and with `constructor`.
  const environments = [...new Set(nodes.map((node) => node.environment))];
  for (const environment of environments) graph.setNode(`e ${environment}`, {});
  for (const { id, environment } of nodes) {
    graph.setNode(`s ${id}`, { ...measures.node });
    graph.setParent(`s ${id}`, `e ${environment}`);
  }
  for (const edge of edges) graph.setEdge(`s ${edge.from}`, `s ${edge.to}`, { ...measures.label(edge), labelpos: "c" });
  layout(graph);

  const box = (key: string): Box => {
    const { x, y, width, height } = graph.node(key);
    return { x: x - width / 2, y: y - height / 2, width, height };
  };
  const boxes = new Map(nodes.map(({ id }) => [id, box(`s ${id}`)]));
  return {
    width: graph.graph().width,
    height: graph.graph().height,
    nodes: boxes,
    environments: new Map(environments.map((name) => [name, box(`e ${name}`)])),
    routes: edges.map((edge) => {
      const { points, x, y } = graph.edge(`s ${edge.from}`, `s ${edge.to}`);
      return route(edge, boxes, points.slice(1, -1), x === undefined ? undefined : { x, y });
    }),
    dense: false,
  };
}

/** An edge leaves a stack on its right and enters the next on its left. */
function route(edge: Edge, boxes: ReadonlyMap<string, Box>, bends: readonly Point[] = [], label?: Point): Route {
  const [from, to] = [boxes.get(edge.from), boxes.get(edge.to)] as [Box, Box];
  const start = { x: from.x + from.width, y: from.y + from.height / 2 };
  const end = { x: to.x, y: to.y + to.height / 2 };
  const middle = { x: (start.x + end.x) / 2, y: (start.y + end.y) / 2 };
  return { ...edge, points: [start, ...bends, end], label: label ?? middle };
}

/** A band for each environment and columns by depth, in time linear in the graph. */
function grid(nodes: readonly GraphNode[], edges: readonly Edge[], { node: size }: Measures): Layout {
  const depthOf = depths(new Map(nodes.map(({ id, dependencies }) => [id, dependencies.map((other) => other.id)])));
  const step = { x: size.width + GRID.columnGap, y: size.height + GRID.rowGap };
  const boxes = new Map<string, Box>();
  const environments = new Map<string, Box>();
  let [width, top] = [0, MARGIN];
  for (const [environment, members] of groupBy(nodes, (node) => node.environment)) {
    const levels = [...groupBy(members, ({ id }) => depthOf.get(id) ?? 0)].sort(([a], [b]) => a - b);
    let [columns, rows] = [0, 0];
    for (const [, level] of levels) {
      for (const [index, { id }] of level.entries()) {
        const x = MARGIN * 2 + (columns + Math.floor(index / GRID.rows)) * step.x;
        boxes.set(id, { x, y: top + HEADING + (index % GRID.rows) * step.y, ...size });
      }
      columns += Math.ceil(level.length / GRID.rows);
      rows = Math.max(rows, Math.min(level.length, GRID.rows));
    }
    const band = { width: columns * step.x - GRID.columnGap + MARGIN * 2, height: HEADING + rows * step.y + 4 };
    environments.set(environment, { x: MARGIN, y: top, ...band });
    width = Math.max(width, band.width);
    top += band.height + MARGIN;
  }
  const routes = edges.map((edge) => route(edge, boxes));
  return { width: width + MARGIN * 2, height: top, nodes: boxes, environments, routes, dense: true };
}

export async function layOut(nodes: readonly GraphNode[], measures: Measures): Promise<Layout> {
  const edges = edgesOf(nodes);
  const small = nodes.length > 0 && nodes.length <= ROUTED_LIMIT.nodes && edges.length <= ROUTED_LIMIT.edges;
  return small ? routed(nodes, edges, measures) : grid(nodes, edges, measures);
}
