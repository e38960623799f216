import type { Context } from "../context.js";

export function importerFor(_context: Context): Context["importThread"] {
  return undefined;
}

export async function warnOfUnimportedThreads(_context: Context): Promise<void> {}
