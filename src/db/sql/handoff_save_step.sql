-- One argument, since Postgres parses and plans a call's arguments anew at each call. `stepStatement` writes it.
CREATE TYPE "__schema__".handoff_step AS (key bigint, planned_on bigint, stamp bigint, claim_token text, seq integer,
  greatest_id text, progress text, still_due text[], parent_id text, id text, due text[], step integer, source text,
  size integer, revision_id integer, rebuilt text[], digest bytea, trace_id uuid, refs integer[], writes_id text,
  writes_refs integer[], next_item integer, item_refs text[], item_ends integer[]);
--> statement-breakpoint
-- What `handoff_save` does for an ordinary step, with no JSON to take apart: a root snapshot that follows the head, at
-- most one row of writes, and new items, whose bodies are in `items` between their `item_ends`.
-- It gives false, and changes nothing, if the thread is locked or not as planned. `handoff_save` then says why.
CREATE OR REPLACE FUNCTION "__schema__".handoff_save_step(s "__schema__".handoff_step, snapshot bytea, writes bytea, items bytea)
RETURNS boolean
LANGUAGE plpgsql
SET search_path = "__schema__", pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
SET lock_timeout = '500ms'
AS $$
DECLARE
  saved_at timestamptz := clock_timestamp();
  new_run_state text := 'idle';
  recent timestamptz;
  has_lock boolean;
BEGIN
  IF handoff_is_distributed() THEN
    PERFORM handoff_wait_for_locks(0);
  END IF;
  IF s.due IS NOT NULL THEN
    new_run_state := 'pending';
    -- In mid-run, a recent time stays. The update then changes no indexed column, and writes to no index.
    recent := saved_at - interval '1 second';
  END IF;
  -- SKIP LOCKED would lock and log the row once more. It is needed only if `xmax` shows that another has locked it.
  LOOP
    UPDATE handoff_threads SET
      stamp = s.stamp, seq = s.seq, next_item = s.next_item, head_id = s.id, greatest_id = s.greatest_id,
      id_prefix = left(CASE WHEN s.greatest_id = '' THEN s.id ELSE s.greatest_id END, 10),
      inline_progress = s.progress, next_nodes = s.still_due, run_state = new_run_state,
      updated_at = CASE WHEN run_state = 'pending' AND updated_at > recent THEN updated_at ELSE saved_at END
    WHERE key = s.key AND stamp = s.planned_on AND claim_token IS NOT DISTINCT FROM s.claim_token
      AND (xmax = 0 OR xmax = xmin OR has_lock);
    EXIT WHEN FOUND;
    IF has_lock THEN
      RETURN false;
    END IF;
    PERFORM FROM handoff_threads WHERE key = s.key AND stamp = s.planned_on FOR UPDATE SKIP LOCKED;
    IF NOT FOUND THEN
      RETURN false;
    END IF;
    has_lock := true;
  END LOOP;
  IF items IS NOT NULL THEN
    FOR place IN 1 .. cardinality(s.item_refs) LOOP
      INSERT INTO handoff_items (thread, id, mark, refs, body)
      VALUES (s.key, s.next_item - 1 - cardinality(s.item_refs) + place, s.stamp % 2147483648,
        nullif(s.item_refs[place], '{}')::integer[],
        substring(items FROM s.item_ends[place] + 1 FOR s.item_ends[place + 1] - s.item_ends[place]));
    END LOOP;
  END IF;
  IF writes IS NOT NULL THEN
    INSERT INTO handoff_writes (thread, ns_key, seq, checkpoint_id, refs, body)
    VALUES (s.key, 0, s.seq, s.writes_id, s.writes_refs, writes);
    s.seq := s.seq - 1;
  END IF;
  INSERT INTO handoff_snapshots (thread, ns_key, created_at, seq, step, size, revision_id, checkpoint_id, parent_id, ns,
    source, next_nodes, rebuilt, digest, trace_id, refs, body)
  VALUES (s.key, 0, saved_at, s.seq, s.step, s.size, s.revision_id, s.id, s.parent_id, '',
    s.source, s.due, s.rebuilt, s.digest, s.trace_id, s.refs, snapshot);
  IF s.due IS NULL THEN
    IF EXISTS (SELECT FROM handoff_queues WHERE thread = s.key AND NOT is_ready) THEN
      PERFORM handoff_line_up(s.key);
    END IF;
  END IF;
  RETURN true;
END
$$;
