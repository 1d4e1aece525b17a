// Hugging Face's packages. esbuild takes their builds for Node even for a browser, and fails. So package.json's
// imports leave them out there, and they must be asked for only where there is a disk.

export function hubPackage(): Promise<typeof import("@huggingface/hub")> {
  return import("#hub");
}

export function ggufPackage(): Promise<typeof import("@huggingface/gguf")> {
  return import("#gguf");
}
