/** The source of the real worker, but statement `fault` runs in every third tile of a product or a quantization. */
export const sabotagedWorker = (real, fault) => `
  const sleep = (milliseconds) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
  let tiles = 0;
  WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
    construct(Instance, args) {
      const exports = { ...new Instance(...args).exports };
      for (const name of ["multiply", "quantize"]) {
        const kernel = exports[name];
        exports[name] = (...tile) => {
          if (++tiles % 3 === 0) ${fault};
          kernel(...tile);
        };
      }
      return { exports };
    },
  });
  ${real}`;
