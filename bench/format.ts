const digits = (value: number) => value.toLocaleString("en-US", { maximumSignificantDigits: 3 });

export const formatCount = (count: number) => Math.round(count).toLocaleString("en-US");
export const formatRatio = (ratio: number) => (Number.isFinite(ratio) ? `${digits(ratio)}×` : "-");
export const formatTime = (ms: number) => (ms < 1000 ? `${digits(ms)} ms` : `${digits(ms / 1000)} s`);
export const formatVerdict = (met: boolean, text: string) => `  ${met ? "met   " : "MISSED"}  ${text}`;

export function formatBytes(bytes: number): string {
  if (Math.abs(bytes) < 1e3) return `${Math.round(bytes)} B`;
  return Math.abs(bytes) < 1e6 ? `${digits(bytes / 1e3)} kB` : `${digits(bytes / 1e6)} MB`;
}

/** The first column is aligned left, the others right. */
export function formatTable(rows: string[][]): string {
  const width = (column: number) => Math.max(...rows.map((row) => row[column]?.length ?? 0));
  const pad = (cell: string, column: number) => (column ? cell.padStart(width(column)) : cell.padEnd(width(column)));
  return rows.map((row) => `  ${row.map(pad).join("   ")}`.trimEnd()).join("\n");
}
