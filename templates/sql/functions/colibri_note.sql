-- Adds to the audit trail, and returns the key's name. Each key keeps its latest 1,000 events of each kind, so that no
-- key can push another's out.
CREATE OR REPLACE FUNCTION colibri_note(caller_key text, event_kind text, event_detail text) RETURNS text
LANGUAGE plpgsql SECURITY DEFINER SET search_path TO 'pg_catalog', 'pg_temp' AS $$
DECLARE
  known record;
BEGIN
  IF NOT (SELECT rolsuper OR rolname = 'colibri' AND event_kind IN ('refusal', 'registration', 'tool')
          FROM pg_roles WHERE rolname = session_user) THEN
    RAISE 'the role % cannot note such an event', session_user USING ERRCODE = 'insufficient_privilege';
  END IF;
  -- The owner of an adopted database could put a table of its own here, whose trigger would then run with our rights.
  LOCK public.hive_events, public.hive_keys IN ACCESS SHARE MODE;
  IF EXISTS (SELECT FROM pg_class JOIN pg_roles ON pg_roles.oid = relowner
             WHERE pg_class.oid IN (to_regclass('public.hive_events'), to_regclass('public.hive_keys')) AND NOT rolsuper) THEN
    RAISE 'hive_events and hive_keys must belong to a superuser' USING ERRCODE = 'insufficient_privilege';
  END IF;
  SELECT coalesce(min(fingerprint), '') AS fingerprint, min(name) AS name INTO known FROM public.hive_keys WHERE fingerprint = caller_key;
  INSERT INTO public.hive_events (kind, fingerprint, key_name, address, detail)
  VALUES (event_kind, known.fingerprint, known.name, left(current_setting('colibri.address', true), 64), left(event_detail, 300));
  DELETE FROM public.hive_events WHERE id IN (
    SELECT id FROM public.hive_events WHERE fingerprint = known.fingerprint AND kind = event_kind AND id <= (
      SELECT id FROM public.hive_events WHERE fingerprint = known.fingerprint AND kind = event_kind ORDER BY id DESC OFFSET 1000 LIMIT 1)
    FOR UPDATE SKIP LOCKED);
  RETURN known.name;
END $$;
