// They are installed in this folder, so they are imported here.

export * as vite from "vite";
export { default as webpack } from "webpack";
