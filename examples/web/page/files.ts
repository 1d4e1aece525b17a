import { type FileWithPath, fromEvent } from "file-selector";
import { find } from "./dom.ts";

const partsOf = ({ path, name }: FileWithPath): string[] => (path ?? name).replace(/^\.?\//, "").split("/");

// A browser would leave the page for a file that misses its place.
for (const type of ["dragover", "drop"]) addEventListener(type, (event) => event.preventDefault());

/**
 * Calls `take` with the files that are dropped on a section's `.drop` or chosen in it, and with a name for them all. Of a
 * folder it takes the top level, as subfolders hold other versions of a model.
 */
export function onFiles(
  section: HTMLElement,
  take: (files: File[], name: string) => void,
  fail: (message: string) => void,
): void {
  const zone = find(".drop", section);
  const input = find<HTMLInputElement>("input[type=file]", zone);
  const receive = async (event: Event): Promise<void> => {
    const all = (await fromEvent(event)) as FileWithPath[];
    // Lets the same files be chosen again.
    input.value = "";
    if (all.length === 0) throw new Error("there are none");
    const depth = all.reduce((least, file) => Math.min(least, partsOf(file).length), Infinity);
    const files = all.filter((file) => partsOf(file).length === depth);
    const [name] = partsOf(files[0]);
    take(files, depth === 1 && files.length > 1 ? `${name} and ${files.length - 1} more` : name);
  };
  const onEvent = (event: Event): void =>
    void receive(event).catch(({ message }: Error) => fail(`The files could not be read: ${message}`));
  find(".pick", zone).onclick = () => input.click();
  input.onchange = onEvent;
  zone.ondragover = () => zone.classList.add("over");
  zone.ondragleave = () => zone.classList.remove("over");
  zone.ondrop = (event) => {
    zone.classList.remove("over");
    onEvent(event);
  };
}
