-- Reads a thread as of one instant. The first row is JSON: the thread, its state unless the caller's `rowVersion` is still
-- current, the snapshots in `targets` with their writes, and the handoff revisions that all of those name. The other
-- rows are the items that those lead to, less the `known` ones: five bytes in hex, then the rest as text if it is plain
-- JSON, which is several times faster to send, else as "=" and base64.
CREATE OR REPLACE FUNCTION "__schema__".handoff_read(name_of_tenant text, id_of_thread text, request_json text, known_items text)
RETURNS TABLE (item integer, head text, part text)
LANGUAGE plpgsql STABLE
SET search_path = "__schema__", pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET jit = off
SET enable_hashjoin = off SET enable_mergejoin = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  request jsonb := request_json;
  known int4multirange := known_items;
  thread_key bigint;
  t handoff_threads;
  target jsonb;
  target_key bigint;
  target_id text;
  s handoff_snapshots;
  thread_state json;
  progress_rows json;
  run_blockers json;
  newest_item json;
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
  journal_mark text;
  has_receipts boolean;
BEGIN
  SELECT key INTO thread_key FROM handoff_thread_ids WHERE thread_id = id_of_thread AND tenant = name_of_tenant;
  SELECT * INTO t FROM handoff_threads WHERE key = thread_key;
  IF NOT FOUND THEN
    part := json_build_object('deletion', handoff_deletion_of(name_of_tenant, id_of_thread),
      'isHidden', thread_key IS NOT NULL AND row_security_active('handoff_threads'));
    RETURN NEXT;
    RETURN;
  END IF;

  -- A restored backup has the same epoch, so the newest item that the caller knows must be there too.
  IF t.stamp = (request->>'rowVersion')::bigint THEN
    knows := true;
  ELSE
    knows := coalesce(t.epoch = (request->>'cacheEpoch')::bigint, false);
    IF knows THEN
      knows := EXISTS (SELECT FROM handoff_items WHERE thread = t.key AND id = (request->'newestItem'->>'id')::integer
        AND mark = (request->'newestItem'->>'mark')::integer);
    END IF;
    IF NOT knows THEN
      known := '{}';
    END IF;
    IF t.progress_count IS NOT NULL THEN
      SELECT json_agg(json_build_array(id, list, value) ORDER BY id),
        array_agg((jsonb_path_query_first(value::jsonb, '$ ? (@.revision > 0).revision'))::integer)
          FILTER (WHERE strpos(value, '"revision":') > 0)
      INTO progress_rows, named FROM handoff_progress WHERE thread = t.key;
    END IF;
    IF t.progress_count IS NOT NULL OR strpos(t.inline_progress, '"$wait":') > 0 THEN
      SELECT json_object_agg(id, json_build_object('key', key, 'description', description, 'source', source, 'redacted', redacted))
      INTO run_blockers FROM handoff_blockers WHERE thread = t.key AND source <> 'declared';
    END IF;
    SELECT json_build_object('status', l.status, 'statusReason', l.status_reason, 'tier', l.tier,
        'isTierSet', l.is_tier_set, 'metadata', l.metadata, 'current', l.revision, 'head', h.revision_id,
        'title', l.title, 'fixedKeys', l.fixed_keys,
        'headId', t.head_id, 'lastRevision', l.last_revision, 'entryCounts', l.entry_counts,
        'progress', t.inline_progress, 'progressCount', t.progress_count, 'progressRows', progress_rows, 'runBlockers', run_blockers),
      array_remove(ARRAY[l.revision, h.revision_id] || named, NULL),
      (SELECT json_build_object('id', id, 'mark', mark) FROM handoff_items WHERE thread = t.key ORDER BY id DESC LIMIT 1)
    INTO thread_state, revision_ids, newest_item
    FROM handoff_thread_states l
    -- Citus finds no shard for a join that a null has made false.
    LEFT JOIN handoff_snapshots h ON h.thread = t.key AND h.checkpoint_id = coalesce(t.head_id, '') AND h.ns_key = 0
    WHERE l.thread = t.key;
    IF strpos(t.inline_progress, '"revision":') > 0 THEN
      revision_ids := revision_ids || ARRAY(
        SELECT (holder->>'revision')::integer
        FROM jsonb_path_query(t.inline_progress::jsonb, '$.*[*] ? (@.revision > 0)') holder);
    END IF;
  END IF;

  -- A target with no id is its namespace's head.
  FOR place IN 0 .. jsonb_array_length(request->'targets') - 1 LOOP
    target := request->'targets'->place;
    target_key := (target->'nsKey')::bigint;
    target_id := target->>'id';
    IF target_id IS NULL AND target_key <> 0 THEN
      SELECT * INTO s FROM handoff_snapshots
      WHERE thread = t.key AND ns_key = target_key AND seq >= 0 ORDER BY seq DESC LIMIT 1;
    ELSIF target->'withBody' = 'true' THEN
      SELECT * INTO s FROM handoff_snapshots
      WHERE thread = t.key AND checkpoint_id = coalesce(target_id, t.head_id) AND ns_key = target_key;
    ELSE
      s := NULL;
    END IF;
    IF s.thread IS NOT NULL THEN
      snapshots := snapshots || json_build_object('nsKey', s.ns_key, 'ns', s.ns, 'id', s.checkpoint_id,
        'parentId', s.parent_id, 'revision', s.revision_id, 'createdAt', s.created_at, 'isFirst', s.seq = 0,
        'digest', encode(s.digest, 'hex'), 'body', encode(s.body, 'base64'));
      frontier := frontier || s.refs;
      IF s.revision_id IS NOT NULL AND NOT coalesce(thread_state IS NULL AND request->'revisions' @> to_jsonb(s.revision_id), false) THEN
        revision_ids := revision_ids || s.revision_id;
      END IF;
    END IF;
    IF target->'withWrites' = 'true' THEN
      FOR w IN SELECT checkpoint_id, refs, body FROM handoff_writes
        WHERE thread = t.key AND checkpoint_id = coalesce(target_id, s.checkpoint_id) AND ns_key = target_key
        ORDER BY seq
      LOOP
        writes := writes || json_build_object('nsKey', target_key, 'id', w.checkpoint_id, 'body', encode(w.body, 'base64'));
        frontier := frontier || w.refs;
      END LOOP;
    END IF;
  END LOOP;

  IF request ? 'alsoRevisions' THEN
    revision_ids := revision_ids || ARRAY(SELECT jsonb_array_elements_text(request->'alsoRevisions')::integer);
  END IF;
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

  IF request ? 'withRecords' THEN
    SELECT count(*) || ':' || max(id) INTO journal_mark FROM handoff_journal WHERE thread = t.key;
    has_receipts := EXISTS (SELECT FROM handoff_receipts WHERE thread = t.key);
  END IF;

  part := json_build_object(
    'thread', json_build_object('key', t.key, 'rowVersion', t.stamp, 'cacheEpoch', t.epoch, 'seq', t.seq, 'nextItem', t.next_item,
      'greatestId', CASE WHEN t.greatest_id = '' THEN coalesce(t.head_id, '') ELSE t.greatest_id END,
      'hasContent', t.has_content, 'prunedThrough', t.pruned_through, 'wrappedKey',
      CASE WHEN t.key_id IS NOT NULL THEN json_build_object('keyId', t.key_id, 'wrapped', encode(t.wrapped_key, 'base64')) END),
    'claim', CASE WHEN t.claim_token IS NOT NULL THEN json_build_object('token', t.claim_token, 'agent', t.claim_agent,
      'expiresAt', t.claim_expires_at, 'isLive', t.claim_expires_at > clock_timestamp(), 'isRun', t.claim_is_run) END,
    'knowsItems', knows, 'newestItem', newest_item, 'threadState', thread_state, 'snapshots', snapshots, 'writes', writes,
    'revisions', revisions, 'entries', entries,
    'records', CASE WHEN has_receipts IS NOT NULL THEN json_build_object('journal', journal_mark, 'hasReceipts', has_receipts) END);
  RETURN NEXT;

  -- Level by level. An item names only smaller ids, so not even damaged references can make this loop.
  LOOP
    EXIT WHEN known @> ALL (frontier);
    frontier := ARRAY(SELECT DISTINCT id FROM unnest(frontier) id WHERE NOT known @> id);
    EXIT WHEN cardinality(frontier) = 0;
    next_level := '{}';
    FOR item, head, part, named IN
      SELECT i.id, encode(substring(i.body FOR 5), 'hex'),
        CASE WHEN substring(i.body FOR 1) = decode('10', 'hex') AND as_text THEN convert_from(substring(i.body FROM 6), 'UTF8')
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

  -- On Citus, each of the statements above saw the worker as of an instant of its own, unless the read is repeatable.
  IF handoff_is_distributed() THEN
    PERFORM FROM handoff_threads WHERE key = thread_key AND stamp = t.stamp AND epoch = t.epoch;
    IF NOT FOUND THEN
      RAISE 'the thread changed while it was read' USING ERRCODE = 'serialization_failure';
    END IF;
  END IF;
END
$$;
