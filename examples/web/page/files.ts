import { type FileWithPath, fromEvent } from "file-selector";
import { find } from "./dom.ts";

const partsOf = ({ path, name }: FileWithPath): string[] => (path ?? name).replace(/^\.?\//, "").split("/");

// A browser would leave the page for a file that misses its place.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

/** The files to use, and a name for them all. Of a folder that is the top level, as subfolders hold other versions. */
function select(all: FileWithPath[]): [File[], string] {
  if (all.length === 0) throw new Error("there are none");
  const [name] = partsOf(all[0]);
  if (all.every((file) => partsOf(file).length === 1))
    return [all, all.length > 1 ? `${name} and ${all.length - 1} more` : name];
  if (all.some((file) => partsOf(file)[0] !== name)) throw new Error("give either files, or one folder");
  const top = all.filter((file) => partsOf(file).length === 2);
  if (!top.some((file) => /\.(safetensors|gguf)$/i.test(file.name)))
    throw new Error(`${name} has no .safetensors or .gguf file at its top level`);
  return [top, name];
}

/** Calls `take` with what is dropped on a section's `.drop` or chosen in it. Each file input follows its button. */
export function onFiles(
  section: HTMLElement,
  take: (files: File[], name: string) => void,
  fail: (message: string) => void,
): void {
  const zone = find(".drop", section);
  const inputs = zone.querySelectorAll<HTMLInputElement>("input[type=file]");
  const receive = async (event: Event): Promise<void> => {
    const all = (await fromEvent(event)) as FileWithPath[];
    // Lets the same files be chosen again.
    for (const input of inputs) input.value = "";
    take(...select(all));
  };
  const onEvent = (event: Event): void =>
    void receive(event).catch(({ message }: Error) => fail(`The files cannot be used: ${message}`));
  for (const input of inputs) {
    (input.previousElementSibling as HTMLElement).onclick = () => input.click();
    input.onchange = onEvent;
  }
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    zone.classList.remove("over");
    onEvent(event);
  };
}
