// The only place that lists the decoders of weights. Kernel K is a class with a method `run<D>(strip, x, sums, argument)`, which is
// compiled once for each.

import { Decoder } from "../abi";
import { Strip } from "../matmul/strip";
import { Bf16Decoder, E3m2Decoder, E4m3Decoder, E5m2Decoder, F16Decoder, F32Decoder, Hif8Decoder } from "./floats";
import { E1m2Decoder, E2m1Decoder, E2m3Decoder, Int8Decoder } from "./integers";

export function withIntegerDecoder<K>(strip: Strip, x: usize, sums: usize, argument: u32): void {
  const kernel = changetype<K>(0);
  const decoder = strip.codec.decoder;
  if (decoder === Decoder.e2m1) kernel.run<E2m1Decoder>(strip, x, sums, argument);
  else if (decoder === Decoder.e1m2) kernel.run<E1m2Decoder>(strip, x, sums, argument);
  else if (decoder === Decoder.e2m3) kernel.run<E2m3Decoder>(strip, x, sums, argument);
  else if (decoder === Decoder.e3m2) kernel.run<E3m2Decoder>(strip, x, sums, argument);
  else kernel.run<Int8Decoder>(strip, x, sums, argument);
}

export function withDecoder<K>(strip: Strip, x: usize, sums: usize, argument: u32): void {
  const kernel = changetype<K>(0);
  const decoder = strip.codec.decoder;
  if (decoder === Decoder.e4m3) kernel.run<E4m3Decoder>(strip, x, sums, argument);
  else if (decoder === Decoder.e5m2) kernel.run<E5m2Decoder>(strip, x, sums, argument);
  else if (decoder === Decoder.hif8) kernel.run<Hif8Decoder>(strip, x, sums, argument);
  else if (decoder === Decoder.f16) kernel.run<F16Decoder>(strip, x, sums, argument);
  else if (decoder === Decoder.bf16) kernel.run<Bf16Decoder>(strip, x, sums, argument);
  else if (decoder === Decoder.f32) kernel.run<F32Decoder>(strip, x, sums, argument);
  else withIntegerDecoder<K>(strip, x, sums, argument);
}
