// Nothing here parses HTML, so names from files stay text.

export function find<Found extends HTMLElement = HTMLElement>(selector: string, within: ParentNode = document): Found {
  return within.querySelector(selector) as Found;
}

export function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  properties: Partial<HTMLElementTagNameMap[Tag]> = {},
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** Fills the section's `.table`. The first cell of a row is its heading. */
export function showTable(section: HTMLElement, head: readonly string[], rows: readonly (Node | string)[][]): void {
  const lines = rows.map(([name, ...cells]) =>
    element("tr", {}, element("th", { scope: "row" }, name), ...cells.map((cell) => element("td", {}, cell))),
  );
  const headings = element("tr", {}, ...head.map((text) => element("th", { scope: "col" }, text)));
  const table = element("table", {}, element("thead", {}, headings), element("tbody", {}, ...lines));
  find(".table", section).replaceChildren(table);
}

/** Adds a checkbox for each name, and returns a function that lists the ticked ones. */
export function checkboxes<Name extends string>(
  parent: HTMLElement,
  names: readonly Name[],
  ticked: readonly Name[],
): () => Name[] {
  const boxes = names.map((name) => element("input", { type: "checkbox", checked: ticked.includes(name) }));
  parent.append(...boxes.map((box, index) => element("label", {}, box, ` ${names[index]}`)));
  return () => names.filter((_, index) => boxes[index].checked);
}
