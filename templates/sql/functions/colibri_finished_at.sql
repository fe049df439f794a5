-- When a task finished, by mother's clock. `claimed` is the report's own time. Where our node stamped that, `age` is how
-- many seconds ago it did so, which a clock that is wrong can still tell.
CREATE OR REPLACE FUNCTION colibri_finished_at(claimed timestamp with time zone, age double precision)
RETURNS timestamp with time zone LANGUAGE plpgsql STABLE AS $$
DECLARE
  stamped timestamptz := now() - make_interval(secs => age);
BEGIN
  IF age IS NULL THEN
    -- Only a clock that has lost its time says that a model ran before 2020.
    RETURN CASE WHEN claimed >= '2020-01-01Z' THEN least(claimed, now()) ELSE now() END;
  -- The clock was set between two boots.
  ELSIF age > 3600 AND stamped < (SELECT min(created_at) FROM hive_keys) THEN
    RETURN now();
  END IF;
  -- The age leaves out the time on the way, so a clock that is about right knows better.
  RETURN CASE WHEN claimed BETWEEN stamped - interval '3 minutes' AND stamped THEN claimed ELSE stamped END;
END $$;
