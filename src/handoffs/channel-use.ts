// On the global object, since an app may load both the ES module and the CommonJS build.
const IS_USED = Symbol.for("langgraph-checkpoint-handoff.channel-used");

export function noteChannelUse(): void {
  Reflect.set(globalThis, IS_USED, true);
}

/**
 * Whether this process has built a handoff channel. A saver is never shown a graph's channels, so on a thread that
 * no graph has saved to, this is all that tells it that a reducer named `handoff` must be the app's own.
 */
export function isChannelUsed(): boolean {
  return Reflect.has(globalThis, IS_USED);
}
