-- What a deleted report is known by: its id, or else its task and the time that it gave. NULL where it has neither.
CREATE OR REPLACE FUNCTION colibri_report_id(given_id text, task text, claimed timestamp with time zone) RETURNS text
LANGUAGE sql STABLE AS $$
  SELECT coalesce(given_id, task || to_char(claimed AT TIME ZONE 'UTC', ' YYYY-MM-DD HH24:MI:SS.US'))
$$;
