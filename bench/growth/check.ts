import type { Server } from "../server.js";

export interface Finding {
  met: boolean;
  text: string;
}

export type GrowthCheck = (server: Server, scale: number) => AsyncGenerator<Finding>;
