CREATE VIEW "__schema__".journal AS
SELECT t.thread_id, j.id, j.at, j.type, j.text, j.agent, j.project, j.checkpoint_id
FROM "__schema__".handoff_journal j
JOIN "__schema__".handoff_threads t ON t.key = j.thread
WHERE NOT t.is_staged;
