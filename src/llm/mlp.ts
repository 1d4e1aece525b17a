// The second half of a layer: one gated MLP, or a mixture of them.

import type { Experts } from "../checkpoint/models/architecture.ts";
import { writeRouting, writeTerm } from "../runtime/generated.ts";
import type { Steps } from "../runtime/steps.ts";
import {
  ADD,
  gate,
  gather,
  type Linear,
  mix,
  multiply,
  normalize,
  project,
  rowJob,
  tileRowsFor,
} from "./operations.ts";
import type { Layer, Mlp, Network } from "./weights.ts";
import { columnsOf, type Floats, rowsOf, type Workspace } from "./workspace.ts";

function* runMlp(space: Workspace, { gateLimit }: Network["architecture"], mlp: Mlp, x: Floats, y: Floats): Steps {
  const width = mlp.down.weights.layout.columns;
  const [first, second] = yield* project(space, x, mlp.gateAndUp);
  // Where they are one matrix, gpt-oss's alternate, and others are its halves.
  const ups = second ?? (gateLimit === undefined ? columnsOf(first, width, width) : undefined);
  const gated = space.floats(x.rows, width);
  yield gate(space, first, ups, gateLimit ?? 0, gated);
  yield* multiply(space, gated, mlp.down, y);
}

/** Returns the address of each token's terms, whose rows are its experts. */
function* route(space: Workspace, { count, chosen, normalizes }: Experts, router: Linear, x: Floats): Steps<number> {
  const [logits] = yield* project(space, x, [router]);
  const terms = space.frame.reserve(x.rows * chosen * writeTerm.bytes);
  const record = space.frame.put(writeRouting, {
    logits: logits.address,
    experts: count,
    chosen,
    normalizes: Number(normalizes),
    terms,
    rows: x.rows,
    tileRows: tileRowsFor(count * chosen),
  });
  yield rowJob(space.home, "route", record, x.rows, count * chosen);
  return terms;
}

/** Adds the MLP's result to `residual`. Each expert takes all its tokens at once. */
export function* addMlp(space: Workspace, { architecture }: Network, layer: Layer, residual: Floats): Steps {
  const { experts, epsilon } = architecture;
  const x = yield* normalize(space, residual, layer.mlpNorm, epsilon);
  if (!experts || !layer.router) {
    const y = space.floats(x.rows, x.columns);
    yield* runMlp(space, architecture, layer.mlps[0], x, y);
    yield mix(space, y, ADD, residual);
    return;
  }
  space.guards = undefined;
  const terms = yield* route(space, experts, layer.router, x);
  const count = x.rows * experts.chosen;
  const [inputs, outputs] = [space.floats(count, x.columns), space.floats(count, x.columns)];
  const { words } = space.home;
  const rowField = (term: number): number => (terms + term * writeTerm.bytes) / 4;
  const order = Array.from({ length: count }, (_, term) => ({ term, expert: words[rowField(term)] }));
  order.sort((a, b) => a.expert - b.expert);
  const calls: Steps[] = [];
  for (let first = 0, end = 0; first < count; first = end) {
    const { expert } = order[first];
    for (; order[end]?.expert === expert; end++) words[rowField(order[end].term)] = end;
    const [from, to] = [inputs, outputs].map((floats) => rowsOf(floats, first, end - first));
    calls.push(runMlp(space, architecture, layer.mlps[expert], from, to));
  }
  const tokens = order.map(({ term }) => Math.floor(term / experts.chosen));
  yield gather(space, x, tokens, inputs);
  yield* space.together(calls);
  yield mix(space, outputs, { terms, termsPerRow: experts.chosen, adds: true }, residual);
}
