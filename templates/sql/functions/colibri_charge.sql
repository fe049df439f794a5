-- Counts what a key is about to store, and refuses once its quota is used up. So a call of any size gets in some day.
CREATE OR REPLACE FUNCTION colibri_charge(caller_key text, new_rows bigint, new_bytes bigint) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
  quota record;
BEGIN
  IF caller_key IS NULL OR new_rows + new_bytes = 0 THEN
    RETURN;
  END IF;
  SELECT * INTO quota FROM colibri_quota(caller_key);
  IF quota.used_rows >= quota.daily_rows OR quota.used_bytes >= quota.daily_bytes THEN
    RAISE 'this key has used up its daily quota of %', CASE WHEN quota.used_rows >= quota.daily_rows
      THEN quota.daily_rows || ' rows' ELSE (quota.daily_bytes >> 20) || ' MiB' END USING ERRCODE = 'CB002';
  END IF;
  INSERT INTO hive_usage AS used VALUES (caller_key, now() AT TIME ZONE 'UTC', new_rows, new_bytes)
  ON CONFLICT (fingerprint) DO UPDATE
  SET day = excluded.day,
      used_rows = new_rows + CASE used.day WHEN excluded.day THEN used.used_rows ELSE 0 END,
      used_bytes = new_bytes + CASE used.day WHEN excluded.day THEN used.used_bytes ELSE 0 END;
END $$;
