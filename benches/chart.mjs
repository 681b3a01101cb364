// Save time against chat length, as SVG.

const COLOURS = ["#d55e00", "#e69f00", "#009e73", "#0072b2", "#666666"];

/** `series` maps each line's name to its milliseconds at each of `sizes`. */
export function chart(sizes, series) {
  const slowest = Math.max(...Object.values(series).flat());
  const step = 10 * Math.ceil(slowest / 100);
  const steps = Math.ceil(slowest / step);
  const x = (size) => (60 + (500 * size) / sizes.at(-1)).toFixed(1);
  const y = (ms) => (330 - (300 * ms) / (steps * step)).toFixed(1);
  const text = (atX, atY, words, more = "") =>
    `<text x="${atX}" y="${atY}" dy="4" ${more}>${words}</text>`;
  const upTo = (last) => Array.from({ length: last + 1 }, (_, at) => at);

  const grid = upTo(steps).flatMap((at) => [
    `<path d="M60 ${y(at * step)}H560" stroke="#e4e4e4"/>`,
    text(52, y(at * step), `${at * step} ms`, 'text-anchor="end"'),
  ]);
  const ticks = upTo(sizes.at(-1) >> 20).map((mib) =>
    text(x(mib << 20), 346, `${mib} MiB`, 'text-anchor="middle"'),
  );
  const lines = Object.entries(series).flatMap(([name, times], at) => [
    `<polyline points="${times.map((ms, i) => `${x(sizes[i])},${y(ms)}`).join(" ")}" fill="none" stroke="${COLOURS[at]}" stroke-width="2"/>`,
    text(74, 50 + 18 * at, name, `fill="${COLOURS[at]}"`),
  ]);
  return [
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 600 380" font-family="sans-serif" font-size="13">',
    '<rect width="600" height="380" fill="#fff"/>',
    text(60, 12, "Median time of one save", 'font-weight="bold"'),
    text(310, 368, "Length of the chat, uncompressed", 'text-anchor="middle"'),
    ...grid,
    ...ticks,
    '<rect x="66" y="38" width="160" height="96" fill="#fff"/>',
    ...lines,
    "</svg>\n",
  ].join("\n");
}
