// The kernels between a model's products, which take each row by itself.

import { copy, Simd } from "../simd";
import { Choices, Gating, Mix, Norm, Routing, Term } from "./abi";
import { addScaled, areFinite, exponentiate, indexOfLargest, rmsNorm, scale, Vectors } from "./vectors";

const GPT_OSS_SHARPNESS: f32 = 1.702;

export function normalize(job: Norm, tile: u32, _scratch: usize): void {
  for (let row = tile * job.tileRows; row < min((tile + 1) * job.tileRows, job.rows); row++) {
    const offset = row * job.columns * 4;
    rmsNorm(job.to + offset, job.from + offset, job.columns, job.weights, job.epsilon);
  }
}

export function mix(job: Mix, tile: u32, _scratch: usize): void {
  const rowBytes = job.columns * 4;
  for (let row = tile * job.tileRows; row < min((tile + 1) * job.tileRows, job.rows); row++) {
    for (let index: u32 = 0; index < job.termsPerRow; index++) {
      const term = changetype<Term>(job.terms + (row * job.termsPerRow + index) * offsetof<Term>());
      const from = job.from + (job.terms !== 0 ? term.row : row) * rowBytes;
      const weight: f32 = job.terms !== 0 ? term.weight : 1;
      if (job.adds !== 0 || index > 0) addScaled(job.to + row * rowBytes, from, job.columns, weight);
      else scale(job.to + row * rowBytes, from, job.columns, weight);
    }
  }
}

function gateRow(job: Gating, row: u32): void {
  const alternates = job.ups === 0;
  const isClamped = job.limit !== 0;
  const limit = f32x4.splat(job.limit);
  const minusSharpness = f32x4.splat(isClamped ? -GPT_OSS_SHARPNESS : -1);
  const one = f32x4.splat(1);
  const toUps: usize = alternates ? 16 : job.ups - job.gates;
  let from = job.gates + row * job.rowBytes;
  for (let to = job.to + row * job.columns * 4, end = to + job.columns * 4; to !== end; to += 16) {
    let gates = v128.load(from);
    let ups = v128.load(from + toUps);
    if (alternates) {
      const first = gates;
      gates = Simd.evenLanes(first, ups);
      ups = Simd.oddLanes(first, ups);
    }
    if (isClamped) {
      gates = f32x4.pmin(gates, limit);
      ups = f32x4.add(f32x4.pmax(f32x4.pmin(ups, limit), f32x4.neg(limit)), one);
    }
    v128.store(to, f32x4.div(f32x4.mul(gates, ups), f32x4.add(one, Vectors.exp(f32x4.mul(gates, minusSharpness)))));
    from += alternates ? 32 : 16;
  }
}

export function gate(job: Gating, tile: u32, _scratch: usize): void {
  for (let row = tile * job.tileRows; row < min((tile + 1) * job.tileRows, job.rows); row++) gateRow(job, row);
}

export function route(job: Routing, tile: u32, scratch: usize): void {
  const experts = job.experts;
  const weights = scratch + experts * 4;
  for (let row = tile * job.tileRows; row < min((tile + 1) * job.tileRows, job.rows); row++) {
    copy(scratch, job.logits + row * experts * 4, experts * 4);
    const total = exponentiate(weights, scratch, experts, load<f32>(scratch + indexOfLargest(scratch, experts) * 4), 1);
    const first = job.terms + row * job.chosen * offsetof<Term>();
    const end = first + job.chosen * offsetof<Term>();
    let chosenTotal: f32 = 0;
    for (let at = first; at !== end; at += offsetof<Term>()) {
      const term = changetype<Term>(at);
      term.row = indexOfLargest(scratch, experts);
      term.weight = load<f32>(weights + term.row * 4);
      chosenTotal += term.weight;
      store<f32>(scratch + term.row * 4, f32.NEGATIVE_INFINITY);
    }
    const divisor = job.normalizes !== 0 && !isNaN(total) ? chosenTotal : total;
    for (let at = first; at !== end; at += offsetof<Term>()) changetype<Term>(at).weight /= divisor;
  }
}

export function weighChoices(job: Choices, _tile: u32, _scratch: usize): void {
  job.best = indexOfLargest(job.logits, job.count);
  const largest = load<f32>(job.logits + job.best * 4);
  job.total = job.sharpness !== 0 ? exponentiate(job.weights, job.logits, job.count, largest, job.sharpness) : 1;
  if (!areFinite(job.logits, job.count)) job.total = f32.NaN;
}
