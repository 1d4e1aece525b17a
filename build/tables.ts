/** Rewrites each table of a Markdown page that follows a comment such as `<!-- npm run SCRIPT: NAME -->`. */
export function replaceTables(page: string, script: string, tables: Record<string, string>): string {
  const marked = new RegExp(`(<!-- npm run ${script}: (\\w+) -->\\n\\n)(\\|.*\\n)+`, "g");
  return page.replace(marked, (old, comment, name) => (name in tables ? `${comment}${tables[name]}\n` : old));
}
