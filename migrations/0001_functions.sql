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
-- Applies each change that was planned on its thread's present stamp and that the thread's claim allows. Gives one
-- outcome for each: a refusal is not an error, so it does not undo the others. Rows name their bytes in `bytes` by
-- `start` and `length`. With `wait_ms` 0, a thread that another transaction has locked is skipped.
CREATE FUNCTION "__schema__".handoff_save(changes jsonb, bytes bytea, wait_ms integer) RETURNS SETOF jsonb
LANGUAGE plpgsql
SET search_path = "__schema__", pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET plan_cache_mode = force_generic_plan SET lock_timeout = '500ms'
AS $$
DECLARE
  change jsonb;
  c record;
  s record;
  t record;
  base integer := 1;
  is_void boolean;
BEGIN
  IF wait_ms > 0 THEN
    PERFORM set_config('lock_timeout', wait_ms::text, true);
  END IF;
  <<each_change>>
  FOR place IN 0 .. jsonb_array_length(changes) - 1 LOOP
    change := changes->place;
    SELECT * INTO c FROM jsonb_to_record(change) AS given(
      thread_id text, is_staged boolean, planned_on bigint, stamp bigint, epoch bigint, token text, is_fenced boolean,
      seq integer, next_item integer, head_id text, run_state text, next_nodes text[], progress text,
      has_content boolean, key_id text, wrapped_key text, byte_count integer);
    base := base + c.byte_count;

    IF c.planned_on IS NULL AND c.token IS NULL THEN
      INSERT INTO handoff_threads (thread_id, is_staged, epoch, stamp) VALUES (c.thread_id, c.is_staged, c.epoch, 0)
      ON CONFLICT (thread_id) DO NOTHING;
    END IF;
    IF wait_ms > 0 THEN
      SELECT key, stamp, claim_token, claim_agent, claim_expires_at INTO t
      FROM handoff_threads WHERE thread_id = c.thread_id FOR UPDATE;
    ELSE
      SELECT key, stamp, claim_token, claim_agent, claim_expires_at INTO t
      FROM handoff_threads WHERE thread_id = c.thread_id FOR UPDATE SKIP LOCKED;
    END IF;
    IF NOT FOUND THEN
      RETURN NEXT jsonb_build_object('outcome', CASE
        WHEN wait_ms = 0 THEN 'locked' WHEN c.planned_on IS NULL AND c.token IS NOT NULL THEN 'lost' ELSE 'stale' END);
      CONTINUE;
    END IF;
    -- An earlier attempt was committed, and its reply was lost.
    IF t.stamp = c.stamp THEN
      RETURN NEXT jsonb_build_object('outcome', 'saved', 'key', t.key);
      CONTINUE;
    END IF;

    is_void := c.is_fenced AND c.token IS NULL AND t.claim_token IS NOT NULL;
    IF c.token IS NOT NULL AND c.token IS DISTINCT FROM t.claim_token THEN
      RETURN NEXT jsonb_build_object('outcome', 'lost');
      CONTINUE;
    ELSIF is_void AND t.claim_expires_at > clock_timestamp() THEN
      RETURN NEXT jsonb_build_object('outcome', 'busy', 'holder', t.claim_agent, 'expiresAt', t.claim_expires_at);
      CONTINUE;
    ELSIF t.stamp <> coalesce(c.planned_on, 0) THEN
      RETURN NEXT jsonb_build_object('outcome', 'stale');
      CONTINUE;
    END IF;

    -- The client assumes, without having asked, that a snapshot is new and that it knows the writes made ahead of it.
    IF change ? 'assumed' THEN
      FOR s IN SELECT * FROM jsonb_to_recordset(change->'assumed') AS a(ns_key bigint, id text, writes integer) LOOP
        IF EXISTS (SELECT FROM handoff_snapshots WHERE thread = t.key AND checkpoint_id = s.id AND ns_key = s.ns_key)
          OR s.ns_key = 0 AND s.writes <> (
            SELECT count(*) FROM handoff_writes WHERE thread = t.key AND checkpoint_id = s.id AND ns_key = 0)
        THEN
          RETURN NEXT jsonb_build_object('outcome', 'stale');
          CONTINUE each_change;
        END IF;
      END LOOP;
    END IF;

    UPDATE handoff_threads SET
      stamp = c.stamp, updated_at = clock_timestamp(), seq = c.seq, next_item = c.next_item, head_id = c.head_id,
      run_state = c.run_state, next_nodes = c.next_nodes, progress = c.progress, has_content = c.has_content,
      key_id = coalesce(c.key_id, key_id), wrapped_key = coalesce(decode(c.wrapped_key, 'base64'), wrapped_key)
    WHERE key = t.key;
    IF is_void THEN
      UPDATE handoff_threads SET
        claim_token = NULL, claim_agent = NULL, claim_expires_at = NULL, claim_lease_ms = NULL, claim_is_run = false
      WHERE key = t.key;
    END IF;

    IF change ? 'items' THEN
      INSERT INTO handoff_items (thread, id, refs, body)
      SELECT t.key, i.id, i.refs, substring(bytes FROM base - c.byte_count + i.start FOR i.length)
      FROM jsonb_to_recordset(change->'items') AS i(id integer, refs integer[], start integer, length integer);
    END IF;
    IF change ? 'writes' THEN
      INSERT INTO handoff_writes (thread, ns_key, seq, checkpoint_id, refs, body)
      SELECT t.key, w.ns_key, w.seq, w.id, w.refs, substring(bytes FROM base - c.byte_count + w.start FOR w.length)
      FROM jsonb_to_recordset(change->'writes')
        AS w(ns_key bigint, seq integer, id text, refs integer[], start integer, length integer);
    END IF;
    IF change ? 'snapshots' THEN
      FOR s IN SELECT * FROM jsonb_to_recordset(change->'snapshots') AS given(
        ns_key bigint, ns text, seq integer, id text, parent_id text, step integer, source text, size integer,
        revision integer, next_nodes text[], replayed text[], digest text, trace_id uuid, created_at timestamptz,
        refs integer[], start integer, length integer, replaces boolean)
      LOOP
        IF s.replaces THEN
          UPDATE handoff_snapshots SET
            parent_id = s.parent_id, step = s.step, source = s.source, size = s.size, revision = s.revision,
            next_nodes = s.next_nodes, replayed = s.replayed, digest = decode(s.digest, 'base64'), refs = s.refs,
            body = substring(bytes FROM base - c.byte_count + s.start FOR s.length)
          WHERE thread = t.key AND checkpoint_id = s.id AND ns_key = s.ns_key;
          CONTINUE;
        END IF;
        INSERT INTO handoff_snapshots (thread, ns_key, ns, seq, checkpoint_id, parent_id, step, source, size, revision,
          next_nodes, replayed, digest, trace_id, created_at, refs, body, sort_id)
        VALUES (t.key, s.ns_key, s.ns, s.seq, s.id, s.parent_id, s.step, s.source, s.size, s.revision,
          s.next_nodes, s.replayed, decode(s.digest, 'base64'), s.trace_id, coalesce(s.created_at, clock_timestamp()),
          s.refs, substring(bytes FROM base - c.byte_count + s.start FOR s.length),
          (SELECT CASE WHEN coalesce(sort_id, checkpoint_id) > s.id THEN coalesce(sort_id, checkpoint_id) END
           FROM handoff_snapshots WHERE thread = t.key AND ns_key = s.ns_key AND seq >= 0 ORDER BY seq DESC LIMIT 1));
      END LOOP;
    END IF;
    IF change ?| '{ledger,revisions,head_revision,blockers,removed_blockers,journal}' THEN
      PERFORM handoff_save_ledger(t.key, change, CASE WHEN c.token IS NOT NULL THEN t.claim_agent END);
    END IF;
    RETURN NEXT jsonb_build_object('outcome', 'saved', 'key', t.key);
  END LOOP;
END
$$;
--> statement-breakpoint
-- Reads a thread as of one instant. The first row is JSON: the thread, its ledger unless the caller's `stamp` is still
-- current, the snapshots in `targets` with their writes, and the handoff revisions that all of those name. The other
-- rows are base64 of the items that those lead to, less the `known` ones: each a 4-byte id, a 4-byte length and its bytes.
CREATE FUNCTION "__schema__".handoff_read(id_of_thread text, request jsonb, known int4multirange) RETURNS SETOF text
LANGUAGE plpgsql STABLE
SET search_path = "__schema__", pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET enable_hashjoin = off SET enable_mergejoin = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  t handoff_threads;
  target record;
  s handoff_snapshots;
  ledger json;
  snapshots json[] := '{}';
  writes json[] := '{}';
  revisions json;
  entries json;
  revision_ids integer[] := '{}';
  frontier integer[] := '{}';
  reached integer[] := '{}';
  w record;
  knows boolean;
BEGIN
  SELECT * INTO t FROM handoff_threads WHERE thread_id = id_of_thread;
  IF NOT FOUND THEN
    RETURN NEXT json_build_object('isDeleted',
      EXISTS (SELECT FROM handoff_tombstones WHERE id_hash = sha256(convert_to(id_of_thread, 'UTF8'))));
    RETURN;
  END IF;

  -- A restored backup has the same epoch, so the newest item that the caller knows must be there too.
  IF t.stamp = (request->>'stamp')::bigint THEN
    knows := true;
  ELSE
    knows := coalesce(t.epoch = (request->>'epoch')::bigint, false) AND EXISTS (
      SELECT FROM handoff_items WHERE thread = t.key AND id = (request->>'anchorId')::integer
        AND substring(body FOR 13) = decode(request->>'anchor', 'base64'));
    IF NOT knows THEN
      known := '{}';
    END IF;
    SELECT json_build_object('status', l.status, 'statusReason', l.status_reason, 'tier', l.tier,
        'isTierSet', l.is_tier_set, 'metadata', l.metadata, 'current', l.revision, 'head', h.revision,
        'headId', t.head_id, 'progress', t.progress, 'lastRevision', l.last_revision, 'entryCounts', l.entry_counts),
      array_remove(ARRAY[l.revision, h.revision], NULL)
    INTO ledger, revision_ids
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

  RETURN NEXT json_build_object(
    'thread', json_build_object('key', t.key, 'stamp', t.stamp, 'epoch', t.epoch, 'seq', t.seq, 'nextItem', t.next_item,
      'hasContent', t.has_content, 'prunedThrough', t.pruned_through, 'wrappedKey',
      CASE WHEN t.key_id IS NOT NULL THEN json_build_object('keyId', t.key_id, 'wrapped', encode(t.wrapped_key, 'base64')) END),
    'claim', CASE WHEN t.claim_token IS NOT NULL THEN json_build_object('token', t.claim_token, 'agent', t.claim_agent,
      'expiresAt', t.claim_expires_at, 'isLive', t.claim_expires_at > clock_timestamp(), 'isRun', t.claim_is_run) END,
    'knowsItems', knows, 'ledger', ledger, 'snapshots', snapshots, 'writes', writes, 'revisions', revisions,
    'entries', entries);

  -- Level by level. What was sent counts as known, so even damaged references cannot loop.
  LOOP
    frontier := ARRAY(SELECT DISTINCT id FROM unnest(frontier) id WHERE NOT known @> id ORDER BY id);
    EXIT WHEN cardinality(frontier) = 0;
    reached := '{}';
    FOR w IN
      SELECT encode(string_agg(int4send(i.id) || int4send(length(i.body)) || i.body, ''), 'base64') AS items,
        string_agg(array_to_string(i.refs, ','), ',') AS refs
      FROM generate_series(1, cardinality(frontier), 256) first,
        LATERAL (SELECT * FROM handoff_items WHERE thread = t.key AND id = ANY (frontier[first:first + 255]) OFFSET 0) i
      GROUP BY first
    LOOP
      RETURN NEXT w.items;
      reached := reached || array_remove(string_to_array(w.refs, ','), '')::integer[];
    END LOOP;
    EXIT WHEN cardinality(reached) = 0;
    known := known + (SELECT range_agg(int4range(id, id, '[]')) FROM unnest(frontier) id WHERE id < 2147483647);
    frontier := reached;
  END LOOP;
END
$$;
