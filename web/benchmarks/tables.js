/** Print objects of the same keys as a Markdown table. */
export function printTable(rows) {
  const names = Object.keys(rows[0]);
  const lines = [names, names.map(() => "---"), ...rows.map(Object.values)];
  console.log(`${lines.map((cells) => `| ${cells.join(" | ")} |`).join("\n")}\n`);
}
