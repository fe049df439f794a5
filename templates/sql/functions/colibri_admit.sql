-- Refuses a key that is not live. Returns the name of a node key, and NULL for every other caller.
CREATE OR REPLACE FUNCTION colibri_admit(caller_key text, count_as_use boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  known record;
  address text := current_setting('colibri.address', true);
BEGIN
  IF caller_key IS NULL THEN
    RETURN NULL;
  END IF;
  SELECT name, kind, expires_at, revoked_at, last_used_at, last_address INTO known FROM hive_keys WHERE fingerprint = caller_key;
  IF NOT FOUND THEN
    RAISE 'the key % is unknown to this hive', caller_key USING ERRCODE = 'CB001';
  ELSIF known.revoked_at IS NOT NULL THEN
    RAISE 'the key % is revoked', known.name USING ERRCODE = 'CB001';
  ELSIF known.expires_at <= now() THEN
    RAISE 'the key % has expired', known.name USING ERRCODE = 'CB001';
  END IF;
  -- To the minute, and without waiting: a whole hive may share this one row.
  IF count_as_use AND (coalesce(known.last_used_at < now() - interval '1 minute', true)
                       OR known.kind = 'node' AND address <> known.last_address) THEN
    UPDATE hive_keys SET last_used_at = now(), last_address = coalesce(address, last_address)
    WHERE fingerprint = (SELECT fingerprint FROM hive_keys WHERE fingerprint = caller_key FOR UPDATE SKIP LOCKED);
  END IF;
  RETURN CASE known.kind WHEN 'node' THEN known.name END;
END $$;
