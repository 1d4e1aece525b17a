// What a bundle for browsers gets in place of the packages in hugging-face.ts.

export {};
