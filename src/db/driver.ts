export type Row = Record<string, unknown>;

export interface Connection {
  /** One statement. `int8` comes back as a number, `bytea` as bytes, times as dates, and JSON parsed. */
  query(text: string, params: unknown[]): Promise<Row[]>;
}

/** What a server's pool and the embedded database have in common. Neither retries. */
export interface Driver {
  /** `silenceMs` is how long a connection may pass no bytes before it counts as lost. */
  query(text: string, params: unknown[], silenceMs: number, isUrgent?: boolean): Promise<Row[]>;
  transaction<T>(work: (connection: Connection) => Promise<T>, silenceMs: number): Promise<T>;
  /** Closes only what the driver opened itself. */
  close(): Promise<void>;
}
