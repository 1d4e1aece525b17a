// A worker's whole program. The build bundles it into a string.

import { Control, runTiles, type Seat, type SeatMessage, spinWhile, takeSeat } from "./tiles.ts";

const nodePort = globalThis.process?.getBuiltinModule?.("node:worker_threads").parentPort;
const seats: Seat[] = [];

function serve({ control, module, memory, scratch, spinMilliseconds }: SeatMessage): void {
  seats.push(takeSeat(module, memory, scratch));
  if (seats.length === 1) (nodePort ?? self).postMessage("ready");
  for (;;) {
    const end = Atomics.load(control, Control.END);
    // A job in an unknown arena means that its message is waiting in the event loop.
    if (!runTiles(control, seats)) return;
    if (spinWhile(control, Control.END, end, spinMilliseconds)) continue;
    Atomics.add(control, Control.SLEEPERS, 1);
    Atomics.wait(control, Control.END, end);
    Atomics.sub(control, Control.SLEEPERS, 1);
  }
}

// Node also has `onmessage`, but loading its MessageEvent doubles the time that a worker takes to start.
if (nodePort) nodePort.on("message", serve);
else self.onmessage = ({ data }) => serve(data);
