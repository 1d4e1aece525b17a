import { Decoder } from "../abi";
import { Mxfp4 } from "./mxfp4";
import { Nvfp4 } from "./nvfp4";

/**
 * The only place that lists the formats. Kernel K is a class with a method `run<F extends Format>(job, tile, scratch)`,
 * which is compiled once for each.
 */
export function dispatch<K, Job>(decoder: Decoder, job: Job, tile: u32, scratch: usize): void {
  const kernel = changetype<K>(0);
  switch (decoder) {
    case Decoder.mxfp4:
      kernel.run<Mxfp4>(job, tile, scratch);
      break;
    case Decoder.nvfp4:
      kernel.run<Nvfp4>(job, tile, scratch);
      break;
  }
}
