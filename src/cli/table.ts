import Table from "cli-table3";
import { ansiOf, dim, type Optional, Text } from "./text.js";

const GAP = 2;
const MIN_COLUMN = 8;
const BORDERS = ["top", "bottom", "left", "right", "mid"].flatMap((side) => {
  return [side, ...["mid", "left", "right"].map((corner) => `${side}-${corner}`)];
});
const STYLE = { head: [], border: [], "padding-left": 0, "padding-right": 0 };
const CHARS = { ...Object.fromEntries(BORDERS.map((name) => [name, ""])), middle: " ".repeat(GAP) };
/** The library's layout takes time that grows with the square of a table's rows. */
const ROWS_AT_ONCE = 20;

function render(rows: string[][], colWidths: number[] = []): string {
  const drawn = new Table({ chars: CHARS, style: STYLE, colWidths });
  drawn.push(...rows);
  return drawn.toString();
}

/** In terminal cells, of which a character may take two. */
function widthOf(cell: string): number {
  if (/^[ -~]*$/.test(cell)) return cell.length;
  const measured = new Table({ chars: CHARS, style: STYLE });
  measured.push([cell]);
  measured.toString();
  return measured.options.colWidths[0] ?? 0;
}

/** Narrows the widest columns until all fit. The first `kept` stay whole. */
function fitted(natural: number[], room: number, kept: number): number[] {
  const cappedAt = (cap: number) => natural.map((width, index) => (index < kept ? width : Math.min(width, cap)));
  let cap = Math.min(Math.max(...natural), room);
  while (cap > MIN_COLUMN && cappedAt(cap).reduce((sum, width) => sum + width + GAP, -GAP) > room) cap--;
  return cappedAt(cap);
}

/** A line a row, cut to `width`. The first `kept` columns are never cut, since an id is there to be copied. */
export function table(head: string[], rows: Optional[][], width: number, kept = 1): Text {
  const cells = [head.map(dim), ...rows].map((row) => row.map(ansiOf));
  const natural = head.map((_, index) => cells.reduce((most, row) => Math.max(most, widthOf(row[index] ?? "")), 1));
  const widths = fitted(natural, width, kept);
  const drawn: string[] = [];
  for (let start = 0; start < cells.length; start += ROWS_AT_ONCE) {
    drawn.push(...render(cells.slice(start, start + ROWS_AT_ONCE), [...widths]).split("\n"));
  }
  return new Text(drawn.map((line) => line.trimEnd()).join("\n"));
}
