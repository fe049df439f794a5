-- Stores a registration, and returns the row's hostname and capabilities.
-- A trial is one that the caller will roll back. It takes no sequence value, which a rollback would not return.
CREATE OR REPLACE FUNCTION colibri_register(
  caller_key text, trial boolean, host text, given_type text, machine text, profile jsonb, heartbeat integer
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  node_key text := colibri_admit(caller_key, false);
  -- On an adopted mother the column may be an enum.
  new_type hive_nodes.node_type%TYPE := given_type;
  row_id bigint;
  row_name text;
  locked boolean := false;
  wrapped boolean := false;
  attempt integer := 0;
  stored record;
  former record;
  recent jsonb;
BEGIN
  LOOP
    host := coalesce(node_key, host);
    row_id := colibri_node_of(node_key, host, machine);
    IF row_id IS NULL AND machine IS NULL AND node_key IS NULL THEN
      -- Without a machine_id, the caller is taken for the machine that has the name, or else for an earlier such caller.
      SELECT id INTO row_id FROM hive_nodes
      WHERE (hostname = host OR former_hostnames @> ARRAY[host] OR claimed_hostname = host AND machine_id IS NULL)
        AND NOT EXISTS (SELECT FROM hive_keys WHERE name = hostname AND kind = 'node')
      ORDER BY former_hostnames @> ARRAY[host] IS true DESC, hostname = host DESC LIMIT 1;
    END IF;
    EXIT WHEN locked OR row_id IS NOT NULL AND (machine IS NULL OR node_key IS NOT NULL);
    EXIT WHEN (SELECT machine_id = machine FROM hive_nodes WHERE id = row_id);
    -- Who owns a name is about to change. Such calls take turns, with each other and with cost reports.
    PERFORM pg_advisory_xact_lock(hashtext('colibri names'));
    locked := true;
    -- The key may have been renamed meanwhile.
    node_key := colibri_admit(caller_key, false);
  END LOOP;
  -- This locks the key's row. A rename holds the names and then takes that row, so it must not come earlier.
  PERFORM colibri_admit(caller_key, true);
  IF node_key IS NULL AND EXISTS (SELECT FROM hive_nodes JOIN hive_marks ON name = hostname WHERE id = row_id AND mark = 'retired') THEN
    RAISE 'the node % is retired', (SELECT hostname FROM hive_nodes WHERE id = row_id) USING ERRCODE = 'CB001';
  END IF;

  row_name := host;
  WHILE row_id IS NULL AND node_key IS NULL AND (
    EXISTS (SELECT FROM hive_nodes WHERE hostname = row_name OR former_hostnames @> ARRAY[row_name])
    OR EXISTS (SELECT FROM hive_keys WHERE name = row_name AND kind = 'node')
  ) LOOP
    row_name := left(host, 246) || '-' || left(encode(sha256(convert_to(concat(machine, attempt), 'UTF8')), 'hex'), 6);
    attempt := attempt + 1;
  END LOOP;

  SELECT machine_id, key_fingerprint, last_seen::timestamptz AS seen, recent_machines, hw_profile::jsonb = profile AS is_same,
         coalesce(heartbeat, heartbeat_seconds, 300) * interval '1.5 seconds' AS beat
  INTO former FROM hive_nodes WHERE id = row_id;
  -- A profile that replaces another on a heartbeat takes the other's space. One that does so sooner is new data.
  IF NOT former.is_same OR row_id IS NULL THEN
    PERFORM colibri_charge(caller_key, (row_id IS NULL)::integer, greatest(0, coalesce(octet_length(profile::text), 0)
      - coalesce((SELECT octet_length(hw_profile::text) FROM hive_nodes WHERE id = row_id AND former.seen < now() - interval '4 minutes'), 0)));
  END IF;
  -- A stick that moves stops calling from its last machine. One that was copied does not.
  IF node_key IS NOT NULL AND former.machine_id <> machine AND former.key_fingerprint = caller_key THEN
    SELECT jsonb_object_agg(key, value) INTO recent FROM (
      SELECT * FROM jsonb_each_text(coalesce(former.recent_machines, '{}') || jsonb_build_object(former.machine_id, former.seen))
      WHERE value::timestamptz > now() - former.beat ORDER BY value::timestamptz DESC LIMIT 32) AS machines;
  END IF;

  LOOP
    BEGIN
      IF row_id IS NULL THEN
        INSERT INTO hive_nodes (id, hostname, claimed_hostname, node_type, machine_id, hw_profile, status, last_seen,
                                key_fingerprint, heartbeat_seconds)
        OVERRIDING SYSTEM VALUE
        VALUES (CASE WHEN trial THEN -pg_backend_pid() ELSE nextval(pg_get_serial_sequence('hive_nodes', 'id')) END,
                row_name, nullif(host, row_name), coalesce(new_type, 'unknown'), machine, coalesce(profile, '{}'), 'online',
                now(), caller_key, heartbeat)
        RETURNING id, hostname, capabilities INTO stored;
      ELSE
        UPDATE hive_nodes
        SET node_type = coalesce(new_type, node_type), machine_id = coalesce(machine, machine_id),
            hw_profile = CASE WHEN profile IS NULL OR former.is_same AND NOT wrapped THEN hw_profile::jsonb ELSE profile END,
            status = 'online', last_seen = now(),
            recent_machines = CASE WHEN key_fingerprint = caller_key THEN coalesce(recent - machine, recent_machines) END,
            two_machines_at = CASE WHEN recent ? machine THEN now() WHEN key_fingerprint = caller_key THEN two_machines_at END,
            key_fingerprint = caller_key, heartbeat_seconds = coalesce(heartbeat, heartbeat_seconds)
        WHERE id = row_id
        RETURNING id, hostname, capabilities INTO STRICT stored;
      END IF;
      EXIT;
    EXCEPTION WHEN unique_violation THEN
      -- An adopted table may allow a machine one row only. One that was renamed, or got a key, must get in all the same.
      IF machine IS NULL OR row_name <> host THEN
        RAISE;
      END IF;
      machine := NULL;
    WHEN data_exception THEN
      -- An adopted derive_capabilities() may choke on the profile. Wrapped, it passes, and colibri_own_rules() unwraps it.
      IF wrapped OR profile IS NULL
        OR NOT EXISTS (SELECT FROM pg_trigger WHERE tgfoid = 'colibri_own_rules'::regproc AND tgenabled <> 'D') THEN
        RAISE;
      END IF;
      profile := jsonb_build_object('colibri_wrapped', profile);
      wrapped := true;
    END;
  END LOOP;

  IF row_id IS NULL AND NOT trial THEN
    PERFORM colibri_note(caller_key, 'registration', stored.hostname || ' registered for the first time');
  END IF;

  -- The reports that came before the node did. Those that stay ambiguous may be many, so none is looked at one by one.
  IF locked AND colibri_node_of(node_key, host, NULL) = stored.id THEN
    UPDATE task_costs SET node_id = stored.id
    WHERE node_id IS NULL AND node_hostname = host AND key_name IS NOT DISTINCT FROM node_key
      AND (node_key IS NOT NULL OR coalesce(machine_id = machine, true));
  ELSIF locked THEN
    UPDATE task_costs SET node_id = stored.id
    WHERE node_id IS NULL AND node_hostname = host AND machine_id = machine AND key_name IS NULL;
  END IF;
  RETURN json_build_object('hostname', stored.hostname, 'capabilities', stored.capabilities);
END $$;
