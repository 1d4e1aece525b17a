import { markdownTable } from "markdown-table";

/** Aligned text that is also Markdown. The first column is labels, and the others are figures. */
export function renderTable(head: string[], rows: string[][]): string {
  return markdownTable([head, ...rows], { align: head.map((_, column) => (column === 0 ? "l" : "r")) });
}
