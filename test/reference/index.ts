export * from "./elements.ts";
export * from "./formats.ts";
export * from "./products.ts";
