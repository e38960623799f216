-- Rows of saves are compressed by the client where that pays, so the server need not try again.
ALTER TABLE "__schema__".handoff_items ALTER body SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
--> statement-breakpoint
ALTER TABLE "__schema__".handoff_snapshots ALTER body SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
--> statement-breakpoint
ALTER TABLE "__schema__".handoff_writes ALTER body SET STORAGE EXTERNAL, SET (toast_tuple_target = 8160);
--> statement-breakpoint
-- Room for a row's next version on the same page, which spares its indexes.
ALTER TABLE "__schema__".handoff_threads SET (fillfactor = 70);
--> statement-breakpoint
-- The functions keep their plans without named statements, which poolers break. A plan made while a table was small
-- must not be a scan, hence the planner settings. Their bodies do not name the schema, which may hold any character.

-- Applies the part of a change that concerns the handoff. The caller has locked the thread.
CREATE FUNCTION "__schema__".handoff_save_ledger(thread_key bigint, change jsonb, claim_agent text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
  IF change ? 'ledger' THEN
    INSERT INTO handoff_ledgers AS l
    SELECT * FROM jsonb_populate_record(NULL::handoff_ledgers, change->'ledger' || jsonb_build_object('thread', thread_key))
    ON CONFLICT (thread) DO UPDATE SET
      status = excluded.status, status_reason = excluded.status_reason, tier = excluded.tier,
      is_tier_set = excluded.is_tier_set, revision = excluded.revision, last_revision = excluded.last_revision,
      entry_counts = excluded.entry_counts, project = excluded.project, dedupe_key = excluded.dedupe_key,
      metadata = excluded.metadata, gaps = excluded.gaps;
  END IF;
  IF change ? 'entries' THEN
    INSERT INTO handoff_entries (thread, field, number, value)
    SELECT thread_key, e.field, e.number, e.value
    FROM jsonb_populate_recordset(NULL::handoff_entries, change->'entries') e;
  END IF;
  IF change ? 'revisions' THEN
    INSERT INTO handoff_revisions (thread, id, tier, listed, agent, checkpoint_id, fields, starts, ends)
    SELECT thread_key, r.id, r.tier, r.listed, coalesce(r.agent, claim_agent), r.checkpoint_id, r.fields, r.starts, r.ends
    FROM jsonb_populate_recordset(NULL::handoff_revisions, change->'revisions') r;
  END IF;
  IF change ? 'head_revision' THEN
    UPDATE handoff_snapshots SET revision = (change->>'head_revision')::integer
    WHERE thread = thread_key AND checkpoint_id = change->>'head_id' AND ns_key = 0;
  END IF;
  IF change ? 'removed_blockers' THEN
    DELETE FROM handoff_blockers
    WHERE thread = thread_key AND id = ANY (ARRAY(SELECT jsonb_array_elements_text(change->'removed_blockers')));
  END IF;
  IF change ? 'blockers' THEN
    INSERT INTO handoff_blockers AS known (thread, id, key, locality, blocking, is_blocker, source, description, redacted,
      owner, accepted, ref, condition, event, due_at)
    SELECT thread_key, b.id, b.key, b.locality, b.blocking, b.is_blocker, b.source, b.description, b.redacted,
      b.owner, b.accepted, b.ref, b.condition, b.event, b.due_at
    FROM jsonb_populate_recordset(NULL::handoff_blockers, change->'blockers') b
    ON CONFLICT (thread, id) DO UPDATE SET
      since = CASE WHEN known.locality = excluded.locality THEN known.since ELSE excluded.since END,
      locality = excluded.locality, blocking = excluded.blocking, is_blocker = excluded.is_blocker,
      description = excluded.description, redacted = excluded.redacted, owner = excluded.owner,
      accepted = excluded.accepted, ref = excluded.ref, condition = excluded.condition, event = excluded.event,
      due_at = excluded.due_at;
  END IF;
  IF change ? 'journal' THEN
    INSERT INTO handoff_journal (thread, tier, type, text, agent, project, checkpoint_id)
    SELECT thread_key, j.tier, j.type, j.text, coalesce(j.agent, claim_agent), j.project, j.checkpoint_id
    FROM jsonb_populate_recordset(NULL::handoff_journal, change->'journal') j;
  END IF;
END
$$;
--> statement-breakpoint
-- A mark that differs after each deletion of a thread with this id. NULL if there is no tombstone.
CREATE FUNCTION "__schema__".handoff_deletion_of(thread_id text) RETURNS text
LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN (SELECT xmin::text FROM handoff_tombstones WHERE id_hash = sha256(convert_to(thread_id, 'UTF8')));
END
$$;
--> statement-breakpoint
-- Whether the snapshots that a client assumed to be new are, and have the rows of early writes that it knew of.
CREATE FUNCTION "__schema__".handoff_assumptions_hold(thread_key bigint, assumed jsonb) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  a record;
BEGIN
  FOR a IN SELECT * FROM jsonb_to_recordset(assumed) AS given(ns_key bigint, id text, writes integer) LOOP
    IF EXISTS (SELECT FROM handoff_snapshots WHERE thread = thread_key AND checkpoint_id = a.id AND ns_key = a.ns_key)
      OR a.ns_key = 0 AND a.writes <> (
        SELECT count(*) FROM handoff_writes WHERE thread = thread_key AND checkpoint_id = a.id AND ns_key = 0)
    THEN
      RETURN false;
    END IF;
  END LOOP;
  RETURN true;
END
$$;
--> statement-breakpoint
-- Locks a thread for a change that is not the common case, creating it or voiding an expired claim as needed. Gives
-- NULL if the change may be applied, else its outcome.
CREATE FUNCTION "__schema__".handoff_admit(c "__schema__".handoff_threads, change jsonb, waits boolean) RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
  planned_on bigint := change->>'planned_on';
  t record;
  is_void boolean;
BEGIN
  IF planned_on = 0 AND c.claim_token IS NULL THEN
    IF change ? 'is_fenced' AND handoff_deletion_of(c.thread_id) <> coalesce(change->>'deletion', '') THEN
      RETURN jsonb_build_object('outcome', 'stale');
    END IF;
    INSERT INTO handoff_threads (thread_id, is_staged, epoch, stamp) VALUES (c.thread_id, c.is_staged, c.epoch, 0)
    ON CONFLICT (thread_id) DO NOTHING;
  END IF;
  IF waits THEN
    SELECT key, stamp, claim_token, claim_agent, claim_expires_at INTO t
    FROM handoff_threads WHERE thread_id = c.thread_id FOR UPDATE;
  ELSE
    SELECT key, stamp, claim_token, claim_agent, claim_expires_at INTO t
    FROM handoff_threads WHERE thread_id = c.thread_id FOR UPDATE SKIP LOCKED;
  END IF;
  IF NOT FOUND THEN
    RETURN jsonb_build_object('outcome', CASE
      WHEN NOT waits THEN 'locked' WHEN planned_on = 0 AND c.claim_token IS NOT NULL THEN 'lost' ELSE 'stale' END);
  END IF;

  is_void := change ? 'is_fenced' AND c.claim_token IS NULL AND t.claim_token IS NOT NULL;
  IF t.stamp = c.stamp THEN
    -- An earlier attempt was committed, and its reply was lost.
    RETURN jsonb_build_object('outcome', 'saved', 'key', t.key);
  ELSIF c.claim_token IS NOT NULL AND c.claim_token IS DISTINCT FROM t.claim_token THEN
    RETURN jsonb_build_object('outcome', 'lost');
  ELSIF is_void AND t.claim_expires_at > clock_timestamp() THEN
    RETURN jsonb_build_object('outcome', 'busy', 'holder', t.claim_agent, 'expiresAt', t.claim_expires_at);
  ELSIF t.stamp <> planned_on OR change ? 'assumed' AND NOT handoff_assumptions_hold(t.key, change->'assumed') THEN
    RETURN jsonb_build_object('outcome', 'stale');
  ELSIF is_void THEN
    UPDATE handoff_threads SET
      claim_token = NULL, claim_agent = NULL, claim_expires_at = NULL, claim_lease_ms = NULL, claim_is_run = false
    WHERE key = t.key;
    DELETE FROM handoff_runs WHERE thread = t.key;
  END IF;
  RETURN NULL;
END
$$;
--> statement-breakpoint
-- Applies each change that was planned on its thread's present stamp and that the thread's claim allows. Gives one
-- outcome for each: a refusal is not an error, so it does not undo the others. A change has the thread's new columns
-- and lists of new rows, which name their part of `bytes` by `start` and `length`. With `wait_ms` 0, a thread that
-- another transaction has locked is skipped. An ordinary step takes one statement for each table.
CREATE FUNCTION "__schema__".handoff_save(changes jsonb, bytes bytea, wait_ms integer) RETURNS text
LANGUAGE plpgsql
SET search_path = "__schema__", pg_temp SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
SET lock_timeout = '500ms'
AS $$
DECLARE
  outcomes jsonb := '[]';
  change jsonb;
  given jsonb;
  refusal jsonb;
  c handoff_threads;
  s handoff_snapshots;
  thread_key bigint;
  agent text;
  base integer;
  next_base integer := 1;
  is_admitted boolean;
BEGIN
  IF wait_ms > 0 THEN
    PERFORM set_config('lock_timeout', wait_ms::text, true);
  END IF;
  <<each_change>>
  FOR place IN 0 .. jsonb_array_length(changes) - 1 LOOP
    change := changes->place;
    c := jsonb_populate_record(NULL::handoff_threads, change);
    base := next_base;
    next_base := base + (change->'byte_count')::integer;

    is_admitted := false;
    LOOP
      IF is_admitted OR NOT (change ? 'assumed' OR change ? 'epoch') THEN
        UPDATE handoff_threads SET
          stamp = c.stamp, updated_at = clock_timestamp(), seq = c.seq, next_item = c.next_item, head_id = c.head_id,
          greatest_id = c.greatest_id, run_state = c.run_state, next_nodes = c.next_nodes, progress = c.progress,
          has_content = c.has_content, key_id = coalesce(c.key_id, key_id), wrapped_key = coalesce(c.wrapped_key, wrapped_key)
        WHERE key = (
          SELECT key FROM handoff_threads
          WHERE thread_id = c.thread_id AND (is_admitted
            OR stamp = (change->'planned_on')::bigint AND claim_token IS NOT DISTINCT FROM c.claim_token)
          FOR UPDATE SKIP LOCKED)
        RETURNING key, claim_agent INTO thread_key, agent;
        EXIT WHEN FOUND;
      END IF;
      refusal := handoff_admit(c, change, wait_ms > 0);
      IF refusal IS NOT NULL THEN
        outcomes := outcomes || refusal;
        CONTINUE each_change;
      END IF;
      is_admitted := true;
    END LOOP;

    IF change ? 'items' THEN
      INSERT INTO handoff_items (thread, id, mark, refs, body)
      SELECT thread_key, i.id, c.stamp % 2147483648, i.refs, substring(bytes FROM base + i.start FOR i.length)
      FROM jsonb_to_recordset(change->'items') AS i(id integer, refs integer[], start integer, length integer);
    END IF;
    FOR at IN 0 .. coalesce(jsonb_array_length(change->'writes'), 0) - 1 LOOP
      given := change->'writes'->at;
      INSERT INTO handoff_writes (thread, ns_key, seq, checkpoint_id, refs, body)
      VALUES (thread_key, (given->'ns_key')::bigint, (given->'seq')::integer, given->>'id', (given->>'refs')::integer[],
        substring(bytes FROM base + (given->'start')::integer FOR (given->'length')::integer));
    END LOOP;
    FOR at IN 0 .. coalesce(jsonb_array_length(change->'snapshots'), 0) - 1 LOOP
      given := change->'snapshots'->at;
      s := jsonb_populate_record(NULL::handoff_snapshots, given);
      s.thread := thread_key;
      s.created_at := clock_timestamp();
      s.body := substring(bytes FROM base + (given->'start')::integer FOR (given->'length')::integer);
      -- One that is saved again has no `seq`, and keeps its place.
      IF s.seq IS NULL THEN
        UPDATE handoff_snapshots SET
          parent_id = s.parent_id, step = s.step, source = s.source, size = s.size, revision = s.revision,
          next_nodes = s.next_nodes, replayed = s.replayed, digest = s.digest, refs = s.refs, body = s.body
        WHERE thread = thread_key AND checkpoint_id = s.checkpoint_id AND ns_key = s.ns_key;
        CONTINUE;
      END IF;
      IF given ? 'may_be_out_of_order' THEN
        SELECT nullif(greatest(coalesce(sort_id, checkpoint_id), s.checkpoint_id), s.checkpoint_id) INTO s.sort_id
        FROM handoff_snapshots WHERE thread = thread_key AND ns_key = s.ns_key AND seq >= 0 ORDER BY seq DESC LIMIT 1;
      END IF;
      INSERT INTO handoff_snapshots VALUES (s.*);
    END LOOP;
    IF change ?| '{ledger,revisions,head_revision,blockers,removed_blockers,journal}' THEN
      PERFORM handoff_save_ledger(thread_key, change, CASE WHEN c.claim_token IS NOT NULL THEN agent END);
    END IF;
    outcomes := outcomes || jsonb_build_object('outcome', 'saved', 'key', thread_key);
  END LOOP;
  RETURN outcomes;
END
$$;
--> statement-breakpoint
-- Reads a thread as of one instant. The first row is JSON: the thread, its ledger unless the caller's `stamp` is still
-- current, the snapshots in `targets` with their writes, and the handoff revisions that all of those name. The other
-- rows are the items that those lead to, less the `known` ones: five bytes in hex, then the rest as text if it is plain
-- JSON, which is several times faster to send, else as "=" and base64.
CREATE FUNCTION "__schema__".handoff_read(id_of_thread text, request jsonb, known int4multirange)
RETURNS TABLE (item integer, head text, part text)
LANGUAGE plpgsql STABLE
SET search_path = "__schema__", pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET enable_hashjoin = off SET enable_mergejoin = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  t handoff_threads;
  target record;
  s handoff_snapshots;
  ledger json;
  anchor json;
  snapshots json[] := '{}';
  writes json[] := '{}';
  revisions json;
  entries json;
  revision_ids integer[] := '{}';
  frontier integer[] := '{}';
  next_level integer[];
  named integer[];
  as_text boolean := NOT request ? 'asBytes';
  w record;
  knows boolean;
BEGIN
  SELECT * INTO t FROM handoff_threads WHERE thread_id = id_of_thread;
  IF NOT FOUND THEN
    part := json_build_object('deletion', handoff_deletion_of(id_of_thread));
    RETURN NEXT;
    RETURN;
  END IF;

  -- A restored backup has the same epoch, so the newest item that the caller knows must be there too.
  IF t.stamp = (request->>'stamp')::bigint THEN
    knows := true;
  ELSE
    knows := coalesce(t.epoch = (request->>'epoch')::bigint, false);
    IF knows THEN
      knows := EXISTS (SELECT FROM handoff_items WHERE thread = t.key AND id = (request->'anchor'->>'id')::integer
        AND mark = (request->'anchor'->>'mark')::integer);
    END IF;
    IF NOT knows THEN
      known := '{}';
    END IF;
    SELECT json_build_object('status', l.status, 'statusReason', l.status_reason, 'tier', l.tier,
        'isTierSet', l.is_tier_set, 'metadata', l.metadata, 'current', l.revision, 'head', h.revision,
        'headId', t.head_id, 'progress', t.progress, 'lastRevision', l.last_revision, 'entryCounts', l.entry_counts),
      array_remove(ARRAY[l.revision, h.revision], NULL),
      (SELECT json_build_object('id', id, 'mark', mark) FROM handoff_items WHERE thread = t.key ORDER BY id DESC LIMIT 1)
    INTO ledger, revision_ids, anchor
    FROM handoff_ledgers l
    LEFT JOIN handoff_snapshots h ON h.thread = t.key AND h.checkpoint_id = t.head_id AND h.ns_key = 0
    WHERE l.thread = t.key;
    IF strpos(t.progress, '"revision":') > 0 THEN
      revision_ids := revision_ids || ARRAY(
        SELECT (holder->>'revision')::integer
        FROM jsonb_path_query(t.progress::jsonb, '$.*[*] ? (@.revision > 0)') holder);
    END IF;
  END IF;

  -- A target with no id is its namespace's head.
  FOR target IN SELECT * FROM jsonb_to_recordset(request->'targets')
    AS given("nsKey" bigint, id text, "withBody" boolean, "withWrites" boolean)
  LOOP
    IF target.id IS NULL AND target."nsKey" <> 0 THEN
      SELECT * INTO s FROM handoff_snapshots
      WHERE thread = t.key AND ns_key = target."nsKey" AND seq >= 0 ORDER BY seq DESC LIMIT 1;
    ELSIF target."withBody" THEN
      SELECT * INTO s FROM handoff_snapshots
      WHERE thread = t.key AND checkpoint_id = coalesce(target.id, t.head_id) AND ns_key = target."nsKey";
    ELSE
      s := NULL;
    END IF;
    IF s.thread IS NOT NULL THEN
      snapshots := snapshots || json_build_object('nsKey', s.ns_key, 'ns', s.ns, 'id', s.checkpoint_id,
        'parentId', s.parent_id, 'revision', s.revision, 'createdAt', s.created_at, 'isFirst', s.seq = 0,
        'digest', encode(s.digest, 'hex'), 'body', encode(s.body, 'base64'));
      frontier := frontier || s.refs;
      IF s.revision IS NOT NULL AND NOT coalesce(ledger IS NULL AND request->'revisions' @> to_jsonb(s.revision), false) THEN
        revision_ids := revision_ids || s.revision;
      END IF;
    END IF;
    IF target."withWrites" THEN
      FOR w IN SELECT checkpoint_id, refs, body FROM handoff_writes
        WHERE thread = t.key AND checkpoint_id = coalesce(target.id, s.checkpoint_id) AND ns_key = target."nsKey"
        ORDER BY seq
      LOOP
        writes := writes || json_build_object('nsKey', target."nsKey", 'id', w.checkpoint_id, 'body', encode(w.body, 'base64'));
        frontier := frontier || w.refs;
      END LOOP;
    END IF;
  END LOOP;

  revision_ids := revision_ids || ARRAY(SELECT jsonb_array_elements_text(request->'alsoRevisions')::integer);
  IF cardinality(revision_ids) > 0 THEN
    SELECT json_agg(json_build_object('id', id, 'tier', tier, 'fields', fields, 'starts', starts, 'ends', ends))
    INTO revisions FROM handoff_revisions WHERE thread = t.key AND id = ANY (revision_ids);
    SELECT json_agg(json_build_array(e.field, e.number, e.value)) INTO entries
    FROM (
      SELECT span.field, unnest(range_agg(int4range(span.low, span.high, '[]'))) AS numbers
      FROM handoff_revisions r, unnest(r.fields, r.starts, r.ends) AS span(field, low, high)
      WHERE r.thread = t.key AND r.id = ANY (revision_ids) GROUP BY span.field
    ) runs, LATERAL (
      SELECT * FROM handoff_entries WHERE thread = t.key AND field = runs.field
        AND number >= lower(runs.numbers) AND number < upper(runs.numbers) OFFSET 0
    ) e;
  END IF;

  part := json_build_object(
    'thread', json_build_object('key', t.key, 'stamp', t.stamp, 'epoch', t.epoch, 'seq', t.seq, 'nextItem', t.next_item,
      'greatestId', CASE WHEN t.greatest_id = '' THEN coalesce(t.head_id, '') ELSE t.greatest_id END,
      'hasContent', t.has_content, 'prunedThrough', t.pruned_through, 'wrappedKey',
      CASE WHEN t.key_id IS NOT NULL THEN json_build_object('keyId', t.key_id, 'wrapped', encode(t.wrapped_key, 'base64')) END),
    'claim', CASE WHEN t.claim_token IS NOT NULL THEN json_build_object('token', t.claim_token, 'agent', t.claim_agent,
      'expiresAt', t.claim_expires_at, 'isLive', t.claim_expires_at > clock_timestamp(), 'isRun', t.claim_is_run) END,
    'knowsItems', knows, 'anchor', anchor, 'ledger', ledger, 'snapshots', snapshots, 'writes', writes,
    'revisions', revisions, 'entries', entries);
  RETURN NEXT;

  -- Level by level. An item names only smaller ids, so not even damaged references can make this loop.
  LOOP
    frontier := ARRAY(SELECT DISTINCT id FROM unnest(frontier) id WHERE NOT known @> id);
    EXIT WHEN cardinality(frontier) = 0;
    next_level := '{}';
    FOR item, head, part, named IN
      SELECT i.id, encode(substring(i.body FOR 5), 'hex'),
        CASE WHEN substring(i.body FOR 1) = '\x10' AND as_text THEN convert_from(substring(i.body FROM 6), 'UTF8')
          ELSE '=' || encode(substring(i.body FROM 6), 'base64') END,
        CASE WHEN i.id > ALL (i.refs) THEN i.refs END
      FROM handoff_items i WHERE i.thread = t.key AND i.id = ANY (frontier)
    LOOP
      RETURN NEXT;
      CONTINUE WHEN named IS NULL;
      -- One at a time, which appends in place. Joining arrays would copy the whole level for each item.
      FOREACH item IN ARRAY named LOOP
        next_level := array_append(next_level, item);
      END LOOP;
    END LOOP;
    frontier := next_level;
  END LOOP;
END
$$;
