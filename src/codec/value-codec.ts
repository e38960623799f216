import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import { invalidInput } from "../errors.js";
import { capture } from "./capture.js";
import { restore, revive } from "./restore.js";
import { isTagged, listOf, type Node, type Tree, taggedOf, textOf } from "./tree.js";

/** Turns a channel's value into a tree and back, through the user's serializer if there is one. */
export class ValueCodec {
  constructor(readonly serde: SerializerProtocol | undefined) {}

  /** Reads the value before it returns, or starts to: the caller may mutate it right afterwards. */
  encode(value: unknown, name: string, previous?: Tree, channels?: Node): Tree | Promise<Tree> {
    if (!this.serde) return capture(value, name, previous, channels);
    return Promise.resolve(this.serde.dumpsTyped(value)).then(([type, bytes]) =>
      taggedOf("serde", listOf([textOf(type), textOf(Buffer.from(bytes).toString("base64"))])),
    );
  }

  async decode(tree: Tree): Promise<unknown> {
    if (!isTagged(tree, "serde")) return revive(tree);
    if (!this.serde) {
      throw invalidInput("This thread was saved through a custom serde. Pass the same serde to HandoffSaver.");
    }
    const [type, base64] = restore((tree as Node).children[0] as Tree) as [string, string];
    return this.serde.loadsTyped(type, new Uint8Array(Buffer.from(base64, "base64")));
  }
}
