CREATE TABLE "__schema__"."handoff_blockers" (
	"thread" bigint NOT NULL,
	"id" text NOT NULL,
	"since" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	"key" text NOT NULL,
	"locality" text NOT NULL,
	"blocking" boolean NOT NULL,
	"is_blocker" boolean NOT NULL,
	"source" text NOT NULL,
	"description" text NOT NULL,
	"redacted" text,
	"owner" text,
	"accepted" boolean,
	"ref" text,
	"condition" jsonb,
	"event" text,
	"due_at" timestamp with time zone,
	CONSTRAINT "handoff_blockers_pk" PRIMARY KEY("thread","id")
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_commits" (
	"id" uuid PRIMARY KEY NOT NULL,
	"at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_entries" (
	"thread" bigint NOT NULL,
	"number" integer NOT NULL,
	"field" smallint NOT NULL,
	"value" jsonb NOT NULL,
	CONSTRAINT "handoff_entries_pk" PRIMARY KEY("thread","field","number")
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_items" (
	"thread" bigint NOT NULL,
	"id" integer NOT NULL,
	"refs" integer[],
	"body" "bytea" NOT NULL,
	CONSTRAINT "handoff_items_pk" PRIMARY KEY("thread","id")
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_journal" (
	"thread" bigint NOT NULL,
	"id" bigint GENERATED ALWAYS AS IDENTITY (sequence name "__schema__"."handoff_journal_id_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	"tier" smallint NOT NULL,
	"type" text NOT NULL,
	"text" text NOT NULL,
	"agent" text,
	"project" text,
	"checkpoint_id" text COLLATE "C",
	CONSTRAINT "handoff_journal_pk" PRIMARY KEY("thread","id")
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_ledgers" (
	"thread" bigint PRIMARY KEY NOT NULL,
	"status" text NOT NULL,
	"status_reason" text,
	"tier" smallint NOT NULL,
	"is_tier_set" boolean NOT NULL,
	"revision" integer,
	"last_revision" integer NOT NULL,
	"entry_counts" integer[] NOT NULL,
	"project" text,
	"dedupe_key" text NOT NULL,
	"metadata" jsonb NOT NULL,
	"gaps" jsonb NOT NULL
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_revisions" (
	"thread" bigint NOT NULL,
	"created_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	"id" integer NOT NULL,
	"tier" smallint NOT NULL,
	"listed" boolean NOT NULL,
	"agent" text,
	"checkpoint_id" text COLLATE "C",
	"fields" smallint[] NOT NULL,
	"starts" integer[] NOT NULL,
	"ends" integer[] NOT NULL,
	CONSTRAINT "handoff_revisions_pk" PRIMARY KEY("thread","id")
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_runs" (
	"thread" bigint PRIMARY KEY NOT NULL,
	"token" text NOT NULL,
	"start_seq" integer NOT NULL,
	"start_head_id" text COLLATE "C",
	"settings" text NOT NULL,
	"input" "bytea",
	"begun" text DEFAULT '{}' NOT NULL,
	"recoveries" integer DEFAULT 0 NOT NULL,
	"recovered_seq" integer,
	"recovered_mark" text
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_signals" (
	"id_hash" "bytea" PRIMARY KEY NOT NULL,
	"received_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	"delivered_through" bigint DEFAULT 0
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_snapshots" (
	"thread" bigint NOT NULL,
	"ns_key" bigint NOT NULL,
	"created_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	"seq" integer NOT NULL,
	"step" integer,
	"size" integer NOT NULL,
	"revision" integer,
	"checkpoint_id" text COLLATE "C" NOT NULL,
	"parent_id" text COLLATE "C",
	"sort_id" text COLLATE "C",
	"ns" text NOT NULL,
	"source" text,
	"next_nodes" text[],
	"replayed" text[],
	"digest" "bytea" NOT NULL,
	"trace_id" uuid,
	"refs" integer[],
	"body" "bytea" NOT NULL,
	CONSTRAINT "handoff_snapshots_pk" PRIMARY KEY("thread","checkpoint_id","ns_key")
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_spent_triggers" (
	"thread" bigint NOT NULL,
	"due_at" timestamp with time zone NOT NULL,
	"id" text NOT NULL,
	CONSTRAINT "handoff_spent_triggers_pk" PRIMARY KEY("thread","id","due_at")
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_threads" (
	"key" bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY (sequence name "__schema__"."handoff_threads_key_seq" INCREMENT BY 1 MINVALUE 1 MAXVALUE 9223372036854775807 START WITH 1 CACHE 1),
	"thread_id" text NOT NULL,
	"is_staged" boolean DEFAULT false NOT NULL,
	"created_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	"epoch" bigint NOT NULL,
	"has_content" boolean DEFAULT false NOT NULL,
	"key_id" text,
	"wrapped_key" "bytea",
	"pruned_through" text COLLATE "C",
	"claim_token" text,
	"claim_agent" text,
	"claim_expires_at" timestamp with time zone,
	"claim_lease_ms" bigint,
	"claim_is_run" boolean DEFAULT false NOT NULL,
	"stamp" bigint NOT NULL,
	"updated_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL,
	"seq" integer DEFAULT 0 NOT NULL,
	"next_item" integer DEFAULT 1 NOT NULL,
	"head_id" text COLLATE "C",
	"greatest_id" text COLLATE "C",
	"run_state" text DEFAULT 'idle' NOT NULL,
	"next_nodes" text[],
	"progress" text DEFAULT '{}' NOT NULL
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_tombstones" (
	"id_hash" "bytea" PRIMARY KEY NOT NULL,
	"deleted_at" timestamp with time zone DEFAULT clock_timestamp() NOT NULL
);
--> statement-breakpoint
CREATE TABLE "__schema__"."handoff_writes" (
	"thread" bigint NOT NULL,
	"ns_key" bigint NOT NULL,
	"seq" integer NOT NULL,
	"checkpoint_id" text COLLATE "C" NOT NULL,
	"refs" integer[],
	"body" "bytea" NOT NULL,
	CONSTRAINT "handoff_writes_pk" PRIMARY KEY("thread","checkpoint_id","seq")
);
--> statement-breakpoint
CREATE INDEX "handoff_blockers_by_locality" ON "__schema__"."handoff_blockers" USING btree ("locality","since");--> statement-breakpoint
CREATE INDEX "handoff_blockers_blocking" ON "__schema__"."handoff_blockers" USING btree ("since") WHERE blocking;--> statement-breakpoint
CREATE INDEX "handoff_blockers_by_event" ON "__schema__"."handoff_blockers" USING btree ("event") WHERE event is not null;--> statement-breakpoint
CREATE INDEX "handoff_blockers_by_due_at" ON "__schema__"."handoff_blockers" USING btree ("due_at") WHERE due_at is not null;--> statement-breakpoint
CREATE INDEX "handoff_journal_by_time" ON "__schema__"."handoff_journal" USING btree ("at");--> statement-breakpoint
CREATE INDEX "handoff_ledgers_by_status" ON "__schema__"."handoff_ledgers" USING btree ("status","thread");--> statement-breakpoint
CREATE INDEX "handoff_ledgers_by_project" ON "__schema__"."handoff_ledgers" USING btree ("project","thread") WHERE project is not null;--> statement-breakpoint
CREATE INDEX "handoff_ledgers_by_dedupe_key" ON "__schema__"."handoff_ledgers" USING btree ("dedupe_key","thread");--> statement-breakpoint
CREATE INDEX "handoff_ledgers_by_metadata" ON "__schema__"."handoff_ledgers" USING gin ("metadata" jsonb_path_ops) WITH (fastupdate=false);--> statement-breakpoint
CREATE INDEX "handoff_signals_by_time" ON "__schema__"."handoff_signals" USING btree ("received_at");--> statement-breakpoint
CREATE INDEX "handoff_snapshots_in_order" ON "__schema__"."handoff_snapshots" USING btree ("thread","ns_key","seq") WHERE seq >= 0;--> statement-breakpoint
CREATE INDEX "handoff_snapshots_out_of_order" ON "__schema__"."handoff_snapshots" USING btree ("thread","sort_id","seq") WHERE sort_id is not null;--> statement-breakpoint
CREATE UNIQUE INDEX "handoff_threads_by_id" ON "__schema__"."handoff_threads" USING btree ("thread_id");--> statement-breakpoint
CREATE INDEX "handoff_threads_by_run_state" ON "__schema__"."handoff_threads" USING btree ("run_state","key") WHERE run_state <> 'idle';--> statement-breakpoint
CREATE INDEX "handoff_threads_staged" ON "__schema__"."handoff_threads" USING btree ("key") WHERE is_staged;--> statement-breakpoint
CREATE INDEX "handoff_threads_with_runs" ON "__schema__"."handoff_threads" USING btree ("key") WHERE claim_is_run;