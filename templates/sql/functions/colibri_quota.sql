-- A key's daily quota, and what it has used of that today, in UTC. A shared key stands for many nodes.
CREATE OR REPLACE FUNCTION colibri_quota(caller_key text)
RETURNS TABLE(daily_rows bigint, daily_bytes bigint, used_rows bigint, used_bytes bigint) LANGUAGE sql STABLE AS $$
  SELECT coalesce(daily_rows, CASE kind WHEN 'node' THEN 100000 ELSE 500000 END),
         coalesce(daily_bytes, CASE kind WHEN 'node' THEN 64 ELSE 256 END << 20),
         coalesce(used_rows, 0), coalesce(used_bytes, 0)
  FROM hive_keys LEFT JOIN hive_usage ON hive_usage.fingerprint = caller_key AND day = (now() AT TIME ZONE 'UTC')::date
  WHERE hive_keys.fingerprint = caller_key
$$;
