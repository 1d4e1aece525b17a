// A worker's whole program. The build bundles it into a string, and into dist/worker.js.

import {
  BACKGROUND,
  CALLER_WAITS,
  DISMISSED,
  IDLE,
  Lane,
  nextTicket,
  type Seat,
  type SeatMessage,
  spinWhile,
  takeSeat,
  tryTicket,
} from "./tiles.ts";

/** The build fills this in. */
declare const BUILD_ID: string;

const nodePort = globalThis.process?.getBuiltinModule?.("node:worker_threads").parentPort;
const port = nodePort ?? self;
const seats: (Seat & { readonly memory: WebAssembly.Memory; growths: number })[] = [];

/**
 * The ticket was read before the state is set, and the caller gives up on a worker only in a lane with no tickets left.
 * So a worker that it has given up on can never claim a tile of a later job.
 */
function holdAndTry({ control, state }: SeatMessage, lane: number, ticket: number, seat: Seat): void {
  if (Atomics.compareExchange(control, state, IDLE, lane) !== IDLE) return;
  let after = -lane;
  try {
    tryTicket(control, lane, ticket, seat);
    after = IDLE;
  } finally {
    Atomics.compareExchange(control, state, lane, after);
    if (Atomics.load(control, CALLER_WAITS) !== 0) Atomics.notify(control, state);
  }
  if (lane === BACKGROUND && nextTicket(control, lane) === undefined) port.postMessage(null);
}

function sleep(control: Int32Array, lane: number, bell: number): void {
  Atomics.add(control, lane + Lane.SLEEPERS, 1);
  Atomics.wait(control, lane + Lane.BELL, bell);
  Atomics.sub(control, lane + Lane.SLEEPERS, 1);
}

function serve(message: SeatMessage): void {
  const { control, module, memory, scratch, state, lanes, spinMilliseconds } = message;
  seats.push({ ...takeSeat(module, memory, scratch), memory, growths: 0 });
  if (seats.length === 1) port.postMessage(BUILD_ID);
  for (let lastLane = lanes[0]; ; ) {
    const bell = Atomics.load(control, lanes[0] + Lane.BELL);
    if (Atomics.load(control, state) === DISMISSED) return;
    let ticket: number | undefined;
    let lane = 0;
    for (let index = 0; index < lanes.length && ticket === undefined; index++) {
      lane = lanes[index];
      ticket = nextTicket(control, lane);
    }
    if (ticket !== undefined) {
      const seat = seats[Atomics.load(control, lane + Lane.ARENA)];
      // A job in an unknown arena means that its message is waiting in the event loop.
      if (seat === undefined) return;
      const growths = control[lane + Lane.GROWTHS];
      // Engines that check bounds keep the memory's size per thread. This refreshes it.
      if (seat.growths !== growths) seat.memory.grow(0);
      seat.growths = growths;
      holdAndTry(message, lane, ticket, seat);
      lastLane = lane;
    } else if (lastLane === BACKGROUND || !spinWhile(control, lanes[0] + Lane.BELL, bell, spinMilliseconds)) {
      // After a background job, the caller needs a core to publish the next.
      sleep(control, lanes[0], bell);
    }
  }
}

// Node also has `onmessage`, but loading its MessageEvent doubles the time that a worker takes to start.
if (nodePort) nodePort.on("message", serve);
else self.onmessage = ({ data }) => serve(data);
