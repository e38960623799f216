import { type Attributes, isSpanContextValid, type Span, SpanStatusCode, trace } from "@opentelemetry/api";
import { HandoffError } from "./errors.js";

const TRACER_NAME = "langgraph-checkpoint-handoff";

/** Marks a span as failed by the error's kind alone: a message may quote state. */
export function recordFailure(span: Span, error: unknown): void {
  const kind = error instanceof Error ? error.name : "_OTHER";
  span.setAttribute("error.type", error instanceof HandoffError ? error.code : kind);
  span.setStatus({ code: SpanStatusCode.ERROR });
}

/** Runs `work` in a span, starting at once. Attributes are ids, sizes and counts, never state or handoff text. */
export function traced<T>(name: string, attributes: Attributes, work: (span: Span) => Promise<T>): Promise<T> {
  return trace.getTracer(TRACER_NAME).startActiveSpan(name, { attributes }, async (span) => {
    try {
      return await work(span);
    } catch (error) {
      recordFailure(span, error);
      throw error;
    } finally {
      span.end();
    }
  });
}

export function traceIdOf(span: Span | undefined = trace.getActiveSpan()): string | undefined {
  const context = span?.spanContext();
  return context && isSpanContextValid(context) ? context.traceId : undefined;
}
