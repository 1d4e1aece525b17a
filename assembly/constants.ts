// Words for `v128.load32_splat`. Written as literals, V8 would rebuild them at every use. Those that kernels inline are
// named, here or in their own file, as each copy of a `memory.data` call takes memory of its own.

export const MAGNITUDE = memory.data<u32>([0x7fffffff]);
export const QUIET_NAN = memory.data<u32>([0x7fc00000]);
export const UNDER_HALF = memory.data<u32>([0x7fff]);
export const HIGH_HALF = memory.data<u32>([0xffff0000]);
export const EXPONENT = memory.data<u32>([0x7f800000]);
export const LOW_NIBBLES = memory.data<u32>([0x0f0f0f0f]);
export const SIX_BITS = memory.data<u32>([0x3f3f3f3f]);
export const LOW_BYTES = memory.data<u32>([0x00ff00ff]);
export const BYTE_SIGNS = memory.data<u32>([0x80808080]);
export const SHORT_ONES = memory.data<u32>([0x00010001]);
