// Opens and reads 10,000 mutated files, and prints how they ended. fuzz.test.ts runs it in a process with little memory.

import { readFileSync } from "node:fs";
import { CheckpointError, openCheckpoint } from "../../dist/checkpoint/index.js";
import { seededUniform } from "../../dist/core/random.js";
import { createEngine } from "../../dist/index.js";

const engine = await createEngine({ threads: 1 });
const uniform = seededUniform(2027);
const below = (limit) => Math.floor(uniform() * limit);
const pick = (list) => list[below(list.length)];

const NUMBERS = [0, 1, 2, 3, 16, 39, 40, 255, 2 ** 16, 2 ** 24 + 1, 2 ** 31, 2 ** 32 - 1, 2 ** 32, 2 ** 53, 2 ** 63];
const JUNK = [
  null,
  -1,
  0.5,
  "",
  "F4",
  "U8",
  "I8",
  "U32",
  "F8_E4M3",
  "F8_E8M0",
  "BF16",
  [],
  [0],
  [[]],
  {},
  [2 ** 40, 0],
  ...NUMBERS,
];

/** Changes that leave the header valid JSON, and often valid safetensors. */
function mutateJson(bytes) {
  const end = 8 + Number(bytes.readBigUInt64LE(0));
  const header = JSON.parse(bytes.subarray(8, end));
  const [name, other] = [pick(Object.keys(header)), pick(Object.keys(header))];
  const entry = header[name];
  pick([
    () => Object.assign(entry, { [pick(["dtype", "shape", "data_offsets"])]: pick(JUNK) }),
    () => entry.shape?.splice(below(3), below(2), pick(NUMBERS)),
    () => entry.shape?.reverse(),
    () =>
      entry.shape?.splice(
        0,
        9,
        entry.shape.reduce((a, b) => a * b, 1),
      ),
    () => Object.assign(header, { [name]: header[other], [other]: entry }),
    () =>
      Object.assign(header, {
        [name]: undefined,
        [other + pick(["_scale", "_scale_inv", "_packed", "_blocks"])]: entry,
      }),
    () =>
      Object.assign(header, {
        __metadata__: {
          ...header.__metadata__,
          [pick(Object.keys(header.__metadata__ ?? { a: 0 }))]: JSON.stringify(pick(JUNK)),
        },
      }),
  ])();
  const json = Buffer.from(JSON.stringify(header));
  return Buffer.concat([Buffer.from(BigUint64Array.of(BigInt(json.length)).buffer), json, bytes.subarray(end)]);
}

function mutate(original) {
  const isGguf = original.toString("latin1", 0, 4) === "GGUF";
  if (!isGguf && uniform() < 0.5) return mutateJson(original);
  const bytes = Buffer.from(original);
  const headerBytes = isGguf ? Math.min(bytes.length - 8, 2500) : Number(bytes.readBigUInt64LE(0));
  if (uniform() < 0.15) return bytes.subarray(0, below(pick([headerBytes, bytes.length])));
  for (let changes = 1 + below(3); changes > 0; changes--) {
    const at = below(pick([24, headerBytes, headerBytes, headerBytes]));
    if (uniform() < 0.3) bytes.writeBigUInt64LE(BigInt(pick(NUMBERS)), at);
    else bytes[at] = pick([below(256), 48 + below(10), bytes[at] ^ (1 << below(8))]);
  }
  return bytes;
}

const originals = process.argv.slice(2).map((path) => readFileSync(path));
const tally = { opened: 0, refused: 0, foreign: [], slowest: 0 };
const expectOurs = (error) => error instanceof CheckpointError || tally.foreign.push(error.stack);
for (let turn = 0; turn < 10_000 && tally.foreign.length < 5; turn++) {
  const bytes = mutate(pick(originals));
  const before = process.cpuUsage();
  const checkpoint = await openCheckpoint(bytes).catch((error) => void expectOurs(error));
  tally[checkpoint ? "opened" : "refused"]++;
  for (const name of checkpoint?.tensors.keys() ?? []) {
    await checkpoint.read(engine, name).catch(expectOurs);
    await checkpoint.check(name).catch(expectOurs);
    await checkpoint.load(engine, name).then((tensor) => tensor.dispose(), expectOurs);
  }
  const { user, system } = process.cpuUsage(before);
  tally.slowest = Math.max(tally.slowest, (user + system) / 1e6);
}
console.log(
  JSON.stringify({ ...tally, bytesInUse: engine.info.bytesInUse, peakBytes: 1024 * process.resourceUsage().maxRSS }),
);
