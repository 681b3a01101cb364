// Samples as Markdown tables.

export function quantile(values, share) {
  const sorted = values.toSorted((a, b) => a - b);
  return sorted[Math.max(0, Math.ceil(share * sorted.length) - 1)];
}

export const median = (values) => quantile(values, 0.5);

export const ratio = (over, under) => (samples) => median(samples[over]) / median(samples[under]);

export const label = (size) => (size < 1 << 20 ? `${size >> 10} KiB` : `${size >> 20} MiB`);

export function table(title, header, rows) {
  const lines = [header, header.map(() => "---"), ...rows].map((row) => `| ${row.join(" | ")} |`);
  console.log(`### ${title}\n\n${lines.join("\n")}\n`);
}

/** A row for each scenario and a column for each figure, with the sizes side by side in a cell. */
export function grid(title, results, figures) {
  const number = (value) => value.toFixed(value < 10 ? 2 : 0);
  const cell = (sizes, figure) =>
    sizes.map((samples) => (samples ? number(figure(samples)) : "–")).join(" / ");
  const row = ([name, sizes]) => [
    name,
    ...Object.values(figures).map((figure) => cell(sizes, figure)),
  ];
  table(title, ["Work", ...Object.keys(figures)], results.map(row));
}
