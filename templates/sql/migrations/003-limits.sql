-- The limits of keys, and what it takes to count each cost once and on its day.

ALTER TABLE hive_keys
  -- NULL for the default, which is in colibri_quota().
  ADD IF NOT EXISTS daily_rows bigint,
  ADD IF NOT EXISTS daily_bytes bigint,
  -- Its line in authorized_keys is commented out.
  ADD IF NOT EXISTS disabled boolean NOT NULL DEFAULT false,
  -- Counts the changes of its limits. Its line in authorized_keys ends in the same number.
  ADD IF NOT EXISTS revision integer NOT NULL DEFAULT 0;

-- What each key has stored on the last day that it stored anything.
CREATE TABLE IF NOT EXISTS hive_usage (
  fingerprint text PRIMARY KEY,
  day         date NOT NULL,
  used_rows   bigint NOT NULL,
  used_bytes  bigint NOT NULL
);

ALTER TABLE hive_nodes
  -- The machines that the node's key has just left, each with its last registration.
  ADD IF NOT EXISTS recent_machines jsonb,
  -- When the key last came back to a machine that had never stopped calling.
  ADD IF NOT EXISTS two_machines_at timestamptz;

ALTER TABLE task_costs
  -- NULL is a task whose price is not known.
  ALTER cost_usd DROP NOT NULL,
  -- NULL for a report from before this column.
  ADD IF NOT EXISTS received_at timestamptz,
  -- The time that the report gave, where that was wrong and finished_at has another.
  ADD IF NOT EXISTS claimed_finished_at timestamptz;
ALTER TABLE task_costs ALTER received_at SET DEFAULT now();

UPDATE task_costs SET claimed_finished_at = finished_at, finished_at = now()
WHERE finished_at::timestamptz > now() + interval '1 day';

-- A few kilobytes of numbers such as 1e131071 print as gigabytes, and then nothing can read or dump their row.
UPDATE task_costs SET extra_fields = (
  SELECT jsonb_object_agg(key, CASE
    WHEN (SELECT sum(length(number::text)) FROM jsonb_path_query(value, 'strict $.** ? (@.type() == "number")') AS number) > 1e7
    THEN '"numbers that are too long to print"' ELSE value END)
  FROM jsonb_each(extra_fields))
WHERE extra_fields @? 'strict $.** ? (@.type() == "number" && (@.abs() > 1e999 || @ != 0 && @.abs() < 1e-999))';
