export type { Claim } from "./claims.js";
