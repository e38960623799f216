// Postgres's text form of a row or an array, for a parameter. Both quote text in the same way.

const SPECIAL = /["\\]/g;

/** A field of a row, or an element of an array. Nothing stands for a row's null. */
export function textLiteral(text: string | null | undefined): string {
  if (typeof text !== "string") return "";
  // Looking costs far less than a replacement that finds nothing.
  return `"${text.includes('"') || text.includes("\\") ? text.replace(SPECIAL, "\\$&") : text}"`;
}

/** A field of a row. */
export function textsLiteral(texts: readonly string[] | undefined): string {
  return texts ? textLiteral(`{${texts.map(textLiteral)}}`) : "";
}

/** A field of a row. */
export function numbersLiteral(numbers: readonly number[] | undefined): string {
  return numbers ? `"{${numbers}}"` : "";
}
