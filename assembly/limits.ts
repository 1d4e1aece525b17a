// Yardsticks for the benchmarks: how fast this machine reads memory and multiplies.

import { Arithmetic, Probe } from "./abi";
import { BytePairs, Bytes, Floats, Multiplier, Shorts } from "./matmul/multipliers";
import { clear } from "./simd";

/** Reads `bytes`, a multiple of 256, as four streams. */
function read(at: usize, bytes: usize, scratch: usize): void {
  const quarter = bytes / 4;
  let seen = i32x4.splat(0);
  for (const end = at + quarter; at < end; at += 64) {
    const early = v128.xor(v128.load(at), v128.load(at + quarter));
    seen = v128.xor(seen, v128.xor(early, v128.xor(v128.load(at + 2 * quarter), v128.load(at + 3 * quarter))));
  }
  v128.store(scratch, seen);
}

@final
class OwnSum {
  @inline of(own: v128, _next: v128): v128 {
    return own;
  }
}

/** Slower where multiplies are not fused, but Firefox copies a register that a fused one takes twice. */
@final
class NextSum {
  @inline of(_own: v128, next: v128): v128 {
    return next;
  }
}

/** `PROBE_STEPS` a turn, in registers. Each takes a sum as an operand, so that none can be hoisted. */
function spin<M extends Multiplier, Operand>(at: usize, turns: u32): void {
  const multiplier = changetype<M>(0);
  const operand = changetype<Operand>(0);
  const w = v128.load(at);
  let a = v128.load(at, 16);
  let b = v128.load(at, 32);
  let c = v128.load(at, 48);
  let d = v128.load(at, 64);
  let e = v128.load(at, 80);
  let f = v128.load(at, 96);
  let g = v128.load(at, 112);
  let h = v128.load(at, 128);
  let i = v128.load(at, 144);
  let j = v128.load(at, 160);
  let k = v128.load(at, 176);
  let l = v128.load(at, 192);
  for (let turn: u32 = 0; turn < turns; turn++) {
    a = multiplier.step(operand.of(a, b), w, a);
    b = multiplier.step(operand.of(b, c), w, b);
    c = multiplier.step(operand.of(c, d), w, c);
    d = multiplier.step(operand.of(d, e), w, d);
    e = multiplier.step(operand.of(e, f), w, e);
    f = multiplier.step(operand.of(f, g), w, f);
    g = multiplier.step(operand.of(g, h), w, g);
    h = multiplier.step(operand.of(h, i), w, h);
    i = multiplier.step(operand.of(i, j), w, i);
    j = multiplier.step(operand.of(j, k), w, j);
    k = multiplier.step(operand.of(k, l), w, k);
    l = multiplier.step(operand.of(l, l), w, l);
  }
  const half = v128.or(v128.or(v128.or(a, b), v128.or(c, d)), v128.or(e, f));
  v128.store(at, v128.or(half, v128.or(v128.or(v128.or(g, h), v128.or(i, j)), v128.or(k, l))));
}

export function probe(job: Probe, tile: u32, scratch: usize): void {
  if (job.bytes > 0) read(job.memory + tile * job.bytes, job.bytes, scratch);
  clear(scratch, 256);
  if (job.takesNextSum !== 0) spin<Floats, NextSum>(scratch, job.turns);
  else if (job.arithmetic === Arithmetic.Floats) spin<Floats, OwnSum>(scratch, job.turns);
  if (job.arithmetic === Arithmetic.Shorts) spin<Shorts, OwnSum>(scratch, job.turns);
  if (ASC_FEATURE_RELAXED_SIMD) {
    if (job.arithmetic === Arithmetic.Bytes) spin<Bytes, OwnSum>(scratch, job.turns);
    if (job.arithmetic === Arithmetic.BytePairs) spin<BytePairs, OwnSum>(scratch, job.turns);
  }
}
