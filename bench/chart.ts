import type { Comparison } from "./compare.js";
import { formatBytes, formatTime } from "./format.js";
import type { SaverName } from "./stage.js";

const SERIES: { saver: SaverName; name: string; color: string }[] = [
  { saver: "official", name: "official saver", color: "#d97706" },
  { saver: "handoff", name: "HandoffSaver", color: "#2563eb" },
  { saver: "floor", name: "floor (saves nothing)", color: "#9ca3af" },
];
const PANELS = [
  { metric: "time", title: "Time", x: 130, format: formatTime },
  { metric: "disk", title: "Bytes on disk", x: 510, format: formatBytes },
] as const;
const WIDTH = 890;
const BAR_WIDTH = 300;
const BAR_PITCH = 14;
const ROW_PITCH = 56;
const TOP = 76;

/** An SVG of time and disk. Each workload's bars are linear, on a scale of their own. */
export function drawChart(comparisons: Comparison[], caption: string): string {
  const height = TOP + comparisons.length * ROW_PITCH + 40;
  return [
    `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 ${WIDTH} ${height}" width="${WIDTH}" height="${height}" ` +
      'font-family="system-ui, sans-serif" font-size="11" fill="#1f2937" role="img">',
    "<title>Time and bytes on disk of each saver, by workload</title>",
    rect(0, 0, WIDTH, height, "#ffffff"),
    ...SERIES.flatMap(({ name, color }, index) => [
      rect(130 + index * 130, 18, 11, 11, color),
      text(146 + index * 130, 28, name),
    ]),
    ...PANELS.map(({ x, title }) => heading(x, TOP - 14, title)),
    ...comparisons.flatMap((comparison, index) => drawRow(comparison, TOP + index * ROW_PITCH)),
    text(16, height - 28, "Medians; shorter is better. Each group of bars has its own linear scale."),
    text(16, height - 12, caption),
    "</svg>\n",
  ].join("\n");
}

function drawRow({ workload, results }: Comparison, y: number): string[] {
  const bars = PANELS.flatMap(({ metric, x, format }) => {
    const values = SERIES.map(({ saver }) => results.find(({ label }) => label === saver)?.medians[metric] ?? 0);
    return SERIES.flatMap(({ color }, index) => {
      const value = values[index];
      if (!value) return [];
      const width = Math.max(1, Math.round((value / Math.max(...values)) * BAR_WIDTH));
      const top = y + index * BAR_PITCH;
      return [rect(x, top, width, BAR_PITCH - 2, color), text(x + width + 6, top + 10, format(value))];
    });
  });
  return [heading(16, y + 24, workload.name), ...bars];
}

function rect(x: number, y: number, width: number, height: number, color: string): string {
  return `<rect x="${x}" y="${y}" width="${width}" height="${height}" fill="${color}"/>`;
}

function heading(x: number, y: number, content: string): string {
  return `<g font-size="13" font-weight="600">${text(x, y, content)}</g>`;
}

function text(x: number, y: number, content: string): string {
  return `<text x="${x}" y="${y}">${content.replaceAll("&", "&amp;").replaceAll("<", "&lt;")}</text>`;
}
