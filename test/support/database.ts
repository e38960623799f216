import { randomBytes } from "node:crypto";
import type { PGlite } from "@electric-sql/pglite";
import type { SerializerProtocol } from "@langchain/langgraph-checkpoint";
import pg from "pg";
import { HandoffSaver } from "../../src/index.js";
import { borrowSchema, giveBack, renewSchema } from "./borrowed-schemas.js";
import { afterFile, afterTest } from "./cleanup.js";
import { isCitus, pgvectorUrl, serverUrl } from "./server.js";

export { describeOnServer, isCitus, serverUrl, skipOnCitus } from "./server.js";

type SaverOptions = NonNullable<ConstructorParameters<typeof HandoffSaver>[2]>;
type Warning = Parameters<NonNullable<SaverOptions["onWarning"]>>[0];

export interface TestDatabase {
  schema: string;
  /** Undefined on PGlite. */
  url: string | undefined;
  client: pg.Pool | PGlite;
  /** `$schema` in `text` stands for the quoted schema. */
  query<Row = Record<string, unknown>>(text: string, params?: unknown[]): Promise<Row[]>;
  /** Runs statements that are separated by `;`, each on its own. Citus refuses some in the company of others. */
  queryEach(statements: string): Promise<void>;
  /** A new saver on this schema, with a cache of its own. */
  saver(options?: SaverOptions, serde?: SerializerProtocol): HandoffSaver;
  /** The warnings of every saver that was given no `onWarning`. */
  warnings: Warning[];
}

export interface TestDatabaseOptions {
  /** Use PGlite even where there is a server. */
  pglite?: boolean;
  /** Use a database where pgvector can be installed. */
  pgvector?: boolean;
  /** False leaves the schema uncreated. */
  setup?: boolean;
  schema?: string;
}

let filePglite: Promise<PGlite> | undefined;

/** An empty schema, set up. It is the test's until that ends; from `beforeAll`, when the file ends. */
export async function testDatabase(options: TestDatabaseOptions = {}): Promise<TestDatabase> {
  const { pglite = false, setup = true } = options;
  const url = pglite ? undefined : options.pgvector ? pgvectorUrl : serverUrl;
  const distribute = isCitus && url === serverUrl;
  const isBorrowed = setup && !options.schema;
  const schema = options.schema ?? (isBorrowed ? borrowSchema() : `test_${randomBytes(8).toString("hex")}`);
  const client = url ? openPool(url) : await sharedPglite();
  const savers: HandoffSaver[] = [];
  const warnings: Warning[] = [];

  const database: TestDatabase = {
    schema,
    url,
    client,
    warnings,
    async query<Row>(text: string, params: unknown[] = []) {
      const statement = text.replaceAll("$schema", () => pg.escapeIdentifier(schema));
      const result = await (client instanceof pg.Pool
        ? client.query(statement, params)
        : client.query(statement, params));
      return result.rows as Row[];
    },
    async queryEach(statements) {
      for (const statement of statements.split(";")) await database.query(statement);
    },
    saver(saverOptions, serde) {
      const onWarning = (warning: Warning) => void warnings.push(warning);
      const saver = new HandoffSaver(client, serde, { schema, onWarning, ...saverOptions });
      savers.push(saver);
      return saver;
    },
  };

  afterTest(async () => {
    try {
      await Promise.all(savers.map((saver) => saver.end()));
      if (isBorrowed) giveBack(schema);
      else await database.query("drop schema if exists $schema cascade");
    } finally {
      if (client instanceof pg.Pool) await client.end();
    }
  });
  const setUp = () => database.saver().setup({ distribute });
  if (isBorrowed) await renewSchema(database.query, schema, setUp);
  else if (setup) await setUp();
  return database;
}

function openPool(url: string): pg.Pool {
  // Fault tests cut idle connections, which a pool reports as an event that would end the process.
  return new pg.Pool({ connectionString: url }).on("error", () => {});
}

// PGlite takes seconds to start, so a file's tests share one.
function sharedPglite(): Promise<PGlite> {
  filePglite ??= import("@electric-sql/pglite").then(async ({ PGlite }) => {
    const { vector } = await import("@electric-sql/pglite-pgvector");
    const database = await PGlite.create({ extensions: { vector } });
    afterFile(() => database.close());
    return database;
  });
  return filePglite;
}
