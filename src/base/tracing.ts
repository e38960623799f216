import {
  type Attributes,
  type ContextManager,
  INVALID_SPAN_CONTEXT,
  isSpanContextValid,
  ROOT_CONTEXT,
  type Span,
  type SpanOptions,
  SpanStatusCode,
  type Tracer,
  type TracerProvider,
  trace,
} from "@opentelemetry/api";
import { HandoffError } from "./errors.js";

const TRACER_NAME = "langgraph-checkpoint-handoff";

const NO_SPAN = trace.wrapSpanContext(INVALID_SPAN_CONTEXT);

const REGISTRY = Symbol.for("opentelemetry.js.api.1");

/**
 * What the app registered, through any 1.x of the API. Our own copy ignores what an older copy registered, so this
 * reads the place that all of them share. In return, spans are used only through the methods that 1.0 has.
 */
function registered(): { trace?: TracerProvider; context?: ContextManager } {
  return Reflect.get(globalThis, REGISTRY) ?? {};
}

/** Use this in place of `trace.getActiveSpan()`, which misses the spans of an app on an older API. */
export function activeSpan(): Span | undefined {
  const context = registered().context?.active();
  return context && trace.getSpan(context);
}

/** A `HandoffError`'s code, or else the error's name. Many SDKs name only the class, and middleware wraps what it catches. */
function kindOf(error: unknown): string {
  if (!(error instanceof Error)) return "_OTHER";
  if (error instanceof HandoffError) return error.code;
  if (error.constructor.name === "MiddlewareError" && error.cause) return kindOf(error.cause);
  return error.name === "Error" ? error.constructor.name || error.name : error.name;
}

/** Marks a span as failed by the error's kind alone: a message may quote state. */
export function recordFailure(span: Span, error: unknown): void {
  span.setAttribute("error.type", kindOf(error));
  span.setStatus({ code: SpanStatusCode.ERROR });
}

function tracer(): Tracer {
  return (registered().trace ?? trace).getTracer(TRACER_NAME);
}

/** For work that is only reported to us. The span is not made active, and the caller ends it. */
export function startSpan(name: string, options: SpanOptions, parent: Span): Span {
  return tracer().startSpan(name, options, trace.setSpan(registered().context?.active() ?? ROOT_CONTEXT, parent));
}

/** Runs `work` in a span, starting at once. Attributes are ids, sizes and counts, never state or handoff text. */
export function traced<T>(name: string, attributes: Attributes, work: (span: Span) => Promise<T>): Promise<T> {
  const { trace: provider, context } = registered();
  if (!provider && !context) return work(NO_SPAN);
  return tracer().startActiveSpan(name, { attributes }, async (span) => {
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

export function readTraceId(span: Span | undefined = activeSpan()): string | undefined {
  const context = span === NO_SPAN ? undefined : span?.spanContext();
  return context && isSpanContextValid(context) ? context.traceId : undefined;
}
