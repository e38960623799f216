import { isUtf8 } from "node:buffer";

function utf16Of(bytes: Buffer): "utf-16le" | "utf-16be" | undefined {
  const [first, second] = bytes;
  if ((first === 0xff && second === 0xfe) || (first && second === 0)) return "utf-16le";
  if ((first === 0xfe && second === 0xff) || (first === 0 && second)) return "utf-16be";
  return undefined;
}

/** UTF-8 or UTF-16, with or without a byte-order mark. Any other encoding would be a guess, so it gives its line. */
export function decode(bytes: Buffer): { source: string } | { badLine: number } {
  const encoding = utf16Of(bytes) ?? "utf-8";
  const source = new TextDecoder(encoding).decode(bytes).replace(/\r\n?/g, "\n");
  const isSound = encoding === "utf-8" ? isUtf8(bytes) : bytes.length % 2 === 0;
  const flaw = isSound ? source.indexOf("\0") : source.indexOf("\ufffd");
  return flaw === -1 ? { source } : { badLine: source.slice(0, flaw).split("\n").length };
}
