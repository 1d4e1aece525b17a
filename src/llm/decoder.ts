// One step of a model: some tokens of each of several sequences, through all the layers.

import type { Arena } from "../runtime/arena.ts";
import type { Runtime } from "../runtime/runtime.ts";
import type { Steps } from "../runtime/steps.ts";
import { attend, writeTurns } from "./attention.ts";
import type { KvCache } from "./kv-cache.ts";
import { addMlp } from "./mlp.ts";
import { ADD, gather, mix, normalize, project } from "./operations.ts";
import { repeat } from "./repeat.ts";
import type { Layer, Network } from "./weights.ts";
import { columnsOf, type Floats, rowsOf, Workspace } from "./workspace.ts";

/** Takes the logits that follow the token at a position. It may be called again for the same one. */
export type LogitReader = (space: Workspace, logits: Floats, position: number) => Steps;

export interface Segment {
  /** It holds the tokens before `position`, and has room for these. */
  readonly cache: KvCache;
  readonly position: number;
  readonly tokens: readonly number[];
  /** How many of the last tokens have their logits read. */
  readonly wanted: number;
  readonly read: LogitReader;
}

/** Logits in a slab: enough rows to pay for decoding the output head. */
const SLAB_LOGITS = 2 ** 23;

function homeOf({ layers }: Network): Arena {
  return layers[0].output.weights.storage.arena;
}

/** The most tokens whose activations and operands fit in the memory that is set aside for calls. */
export function roomForTokens(network: Network): number {
  const { hidden, width, heads, headSize, experts } = network.architecture;
  const mlpValues = (experts?.chosen ?? 1) * 8 * (hidden + (experts?.width ?? width));
  const tokenBytes = 4 * Math.max(mlpValues, 12 * Math.max(hidden, heads * headSize));
  return Math.max(1, Math.floor((2 * homeOf(network).slabBytes) / tokenBytes));
}

/** Returns the queries, keys and values. */
function* projectHeads(space: Workspace, network: Network, layer: Layer, residual: Floats): Steps<Floats[]> {
  const { heads, keyHeads, headSize, epsilon } = network.architecture;
  const results = yield* project(
    space,
    yield* normalize(space, residual, layer.attentionNorm, epsilon),
    layer.projections,
  );
  if (results.length > 1) return results;
  const [queryColumns, keyColumns] = [heads * headSize, keyHeads * headSize];
  const starts = [0, queryColumns, queryColumns + keyColumns];
  return starts.map((first) => columnsOf(results[0], first, first === 0 ? queryColumns : keyColumns));
}

function* addOutput(space: Workspace, layer: Layer, attended: Floats, residual: Floats): Steps {
  const [output] = yield* project(space, attended, [layer.output]);
  yield mix(space, output, ADD, residual);
}

/** Writes what the heads found to `out`. In the last layer that is only for the wanted tokens. */
function attendAll(
  space: Workspace,
  network: Network,
  layer: number,
  segments: readonly Segment[],
  [queries, keys, values]: readonly Floats[],
  turns: Floats,
  out: Floats,
): Steps {
  let [row, outRows] = [0, 0];
  const calls = segments.map(({ cache, position, tokens: { length }, wanted }) => {
    const attendingRows = layer === network.layers.length - 1 ? wanted : length;
    const call = attend(space, network, layer, {
      cache,
      position,
      queries: rowsOf(queries, row, length),
      keys: rowsOf(keys, row, length),
      values: rowsOf(values, row, length),
      turns: rowsOf(turns, row, length),
      out: rowsOf(out, outRows, attendingRows),
    });
    row += length;
    outRows += attendingRows;
    return call;
  });
  return space.together(calls);
}

interface Token {
  readonly segment: Segment;
  readonly id: number;
  readonly position: number;
  /** In the step. */
  readonly row: number;
}

function* readLogits(space: Workspace, network: Network, residual: Floats, wanted: readonly Token[]): Steps {
  const mostLogits = Math.min(SLAB_LOGITS, space.home.slabBytes / 8);
  const slab = Math.max(1, Math.floor(mostLogits / network.architecture.vocabulary));
  for (let first = 0; first < wanted.length; first += slab) {
    const tokens = wanted.slice(first, first + slab);
    const x = yield* normalize(
      space,
      rowsOf(residual, first, tokens.length),
      network.norm,
      network.architecture.epsilon,
    );
    const [logits] = yield* project(space, x, [network.head]);
    yield* space.together(
      tokens.map(({ segment, position }, row) => segment.read(space, rowsOf(logits, row, 1), position)),
    );
    space.endStage();
  }
}

function* runLayers(space: Workspace, network: Network, segments: readonly Segment[]): Steps {
  const { hidden, heads, headSize, layers } = network.architecture;
  const tokens: Token[] = [];
  for (const segment of segments) {
    for (const [index, id] of segment.tokens.entries())
      tokens.push({ segment, id, position: segment.position + index, row: tokens.length });
  }
  const wanted = tokens.filter(
    ({ segment, position }) => segment.position + segment.tokens.length - position <= segment.wanted,
  );
  const turns = space.lasting(tokens.length, 2 * headSize);
  const wantedResidual = space.lasting(wanted.length, hidden);
  let attended = space.lasting(tokens.length, heads * headSize);
  let residual = space.lasting(tokens.length, hidden);
  const embedded = new Float32Array(hidden);
  for (const { id, position, row } of tokens) {
    network.embedding.dequantize({ rows: [id, id + 1], out: embedded });
    space.view(rowsOf(residual, row, 1)).set(embedded);
    writeTurns(network, position, space.view(rowsOf(turns, row, 1)));
  }

  for (const [index, layer] of network.layers.entries()) {
    const projected = yield* repeat(space, layer.projections, residual, () =>
      projectHeads(space, network, layer, residual),
    );
    yield* attendAll(space, network, index, segments, projected, turns, attended);
    if (index === layers - 1) {
      if (wanted.length === 0) return;
      const rows = wanted.map(({ row }) => row);
      yield gather(space, residual, rows, wantedResidual);
      [residual, attended] = [wantedResidual, rowsOf(attended, 0, rows.length)];
    }
    space.endStage();
    yield* repeat(space, layer.output, residual, () => addOutput(space, layer, attended, residual));
    space.endStage();
    yield* repeat(space, layer.mlps, residual, () => addMlp(space, network, layer, residual));
    space.endStage();
  }
  yield* readLogits(space, network, residual, wanted);
}

/** It spoils nothing that a second try would need. */
export function* step(runtime: Runtime, network: Network, segments: readonly Segment[]): Steps {
  const space = new Workspace(runtime, homeOf(network));
  try {
    yield* runLayers(space, network, segments);
  } finally {
    space.close();
  }
}
