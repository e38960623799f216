import { chat, chatBalanced, chatDelta, resume, resumeWarm } from "./chat.js";
import { steps, threads } from "./counter.js";
import { fanOut } from "./fan-out.js";
import { files } from "./files.js";
import { window } from "./window.js";

export const WORKLOADS = [chat, chatDelta, chatBalanced, resume, resumeWarm, files, window, steps, threads, fanOut];
