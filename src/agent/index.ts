export { type HandoffMiddlewareOptions, handoffMiddleware } from "./middleware.js";
