// A worker's whole program. The build bundles it into a string.

import { Control, runTiles, type Seat, type SeatMessage, spinWhile, takeSeat } from "./tiles.ts";

const nodePort: unknown = globalThis.process?.getBuiltinModule?.("node:worker_threads").parentPort;
const port = (nodePort ?? globalThis) as MessagePort;
const seats: Seat[] = [];

port.addEventListener("message", ({ data }: MessageEvent<SeatMessage>) => {
  const { control, module, memory, scratch, spinMilliseconds } = data;
  seats.push(takeSeat(module, memory, scratch));
  if (seats.length === 1) port.postMessage("ready");
  for (;;) {
    const end = Atomics.load(control, Control.END);
    // A job in an unknown arena means that its message is waiting in the event loop.
    if (!runTiles(control, seats)) return;
    if (spinWhile(control, Control.END, end, spinMilliseconds)) continue;
    Atomics.add(control, Control.SLEEPERS, 1);
    Atomics.wait(control, Control.END, end);
    Atomics.sub(control, Control.SLEEPERS, 1);
  }
});
