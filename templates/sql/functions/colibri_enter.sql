-- Runs first on each connection of a key. It refuses the key unless its row and its line in authorized_keys agree, so
-- that an old copy of either lets nobody in. Returns false while the caller has its share of the connections.
CREATE OR REPLACE FUNCTION colibri_enter(caller_key text, line_revision integer) RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
  is_shared boolean := colibri_admit(caller_key, false) IS NULL;
  known record;
BEGIN
  SELECT name, revision INTO known FROM hive_keys WHERE fingerprint = caller_key;
  IF pg_is_in_recovery() THEN
    RAISE 'this mother is a standby. Try later.' USING ERRCODE = 'read_only_sql_transaction';
  ELSIF line_revision IS NULL THEN
    RAISE 'the key % is not in authorized_keys', known.name USING ERRCODE = 'CB001';
  ELSIF line_revision < known.revision THEN
    RAISE 'the key % has an outdated line in authorized_keys', known.name USING ERRCODE = 'CB001';
  ELSIF line_revision > known.revision THEN
    RAISE 'hive_keys has outdated limits for the key %', known.name USING ERRCODE = 'object_not_in_prerequisite_state';
  END IF;
  -- Each lock is a place, and ends with the connection. A shared key has three for each address, and ten in all.
  RETURN EXISTS (SELECT FROM generate_series(1, 3) AS place
                 WHERE pg_try_advisory_lock(hashtext(caller_key || CASE WHEN is_shared THEN current_setting('colibri.address') ELSE '' END), place))
     AND EXISTS (SELECT FROM generate_series(1, 10) AS place WHERE pg_try_advisory_lock(hashtext(caller_key), -place));
END $$;
