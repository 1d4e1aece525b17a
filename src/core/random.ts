/** Repeatable uniform numbers in (0, 1): a counter through MurmurHash3's finalizer. */
export function seededUniform(seed: number): () => number {
  let counter = Math.imul(seed, 0x2545f491);
  return () => {
    counter = (counter + 0x9e3779b9) | 0;
    let bits = Math.imul(counter ^ (counter >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return (((bits ^ (bits >>> 16)) >>> 0) + 0.5) / 2 ** 32;
  };
}

/** Repeatable normal values with mean zero. */
export function gaussian(length: number, seed: number, deviation = 1): Float32Array {
  const uniform = seededUniform(seed);
  const values = new Float32Array(length);
  for (let i = 0; i < length; i++) {
    values[i] = deviation * Math.sqrt(-2 * Math.log(uniform())) * Math.cos(2 * Math.PI * uniform());
  }
  return values;
}
