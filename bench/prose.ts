import { ADJECTIVES, FUNCTION_WORDS, NOUNS, SYLLABLES, VERBS } from "./vocabulary.js";

const capitalize = (word: string) => word.charAt(0).toUpperCase() + word.slice(1);
const stem = (verb: string) => verb.replace(/e$/, "");
const plural = (word: string) => `${word.replace(/([^aeiou])y$/, "$1ie").replace(/(s|x|ch|sh)$/, "$1e")}s`;

/** Seeded text with English's word lengths and skewed word frequencies, so that it compresses about as English does. */
export class Prose {
  #state: number;

  constructor(seed: number) {
    this.#state = seed;
  }

  /** Exactly `length` characters. */
  text(length: number): string {
    const sentences: string[] = [];
    for (let size = 0; size <= length; ) {
      const sentence = this.sentence();
      sentences.push(sentence);
      size += sentence.length + 1;
    }
    return sentences.join(" ").slice(0, length);
  }

  sentence(): string {
    const words = Array.from({ length: 6 + this.below(16) }, () => this.#word());
    if (words.length > 12) words[3 + this.below(6)] += ",";
    return capitalize(words.join(" ")) + (this.below(12) === 0 ? "?" : ".");
  }

  /** Shaped like the ids that models and LangGraph give to messages. */
  uuid(): string {
    const hex = (digits: number) => Array.from({ length: digits }, () => this.below(16).toString(16)).join("");
    return `${hex(8)}-${hex(4)}-4${hex(3)}-a${hex(3)}-${hex(12)}`;
  }

  below(limit: number): number {
    return Math.floor(this.#random() * limit);
  }

  #word(): string {
    const kind = this.below(100);
    if (kind < 47) return this.#pick(FUNCTION_WORDS, 3);
    if (kind < 65) return this.#pick(NOUNS);
    if (kind < 72) return plural(this.#pick(NOUNS));
    if (kind < 77) return this.#pick(VERBS);
    if (kind < 79) return plural(this.#pick(VERBS));
    if (kind < 86) return stem(this.#pick(VERBS)) + (kind < 83 ? "ed" : "ing");
    if (kind < 94) return this.#pick(ADJECTIVES);
    if (kind < 96) return `${this.#pick(ADJECTIVES)}ly`;
    if (kind < 99) return capitalize(Array.from({ length: 2 + this.below(2) }, () => this.#pick(SYLLABLES)).join(""));
    return String(this.below(10 ** (1 + this.below(4))));
  }

  /** The higher `skew`, the more the first words are favoured. */
  #pick(words: string[], skew = 2): string {
    return words[Math.floor(this.#random() ** skew * words.length)] as string;
  }

  // A Weyl sequence through MurmurHash3's finalizer.
  #random(): number {
    this.#state = (this.#state + 0x9e3779b9) | 0;
    let bits = Math.imul(this.#state ^ (this.#state >>> 16), 0x85ebca6b);
    bits = Math.imul(bits ^ (bits >>> 13), 0xc2b2ae35);
    return ((bits ^ (bits >>> 16)) >>> 0) / 2 ** 32;
  }
}
