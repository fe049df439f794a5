-- Makes the hive's tables, or completes those of an older mother. Like every migration, it can run twice.

-- The oldest mothers call the table usb_nodes. Their triggers and scripts go on using that name.
DO $$
DECLARE
  old_table pg_class;
  privilege record;
BEGIN
  SELECT * INTO old_table FROM pg_class WHERE oid = to_regclass('usb_nodes') AND relkind = 'r';
  IF NOT FOUND OR to_regclass('hive_nodes') IS NOT NULL THEN
    RETURN;
  END IF;
  ALTER TABLE usb_nodes RENAME TO hive_nodes;
  CREATE VIEW usb_nodes AS SELECT * FROM hive_nodes;
  EXECUTE format('ALTER VIEW usb_nodes OWNER TO %s', old_table.relowner::regrole);
  FOR privilege IN
    SELECT acl.*, '' AS columns FROM aclexplode(old_table.relacl) AS acl
    UNION ALL
    SELECT acl.*, format('(%I)', attname) FROM pg_attribute, aclexplode(attacl) AS acl
    WHERE attrelid = old_table.oid AND NOT attisdropped
  LOOP
    EXECUTE format('GRANT %s %s ON usb_nodes TO %s %s', privilege.privilege_type, privilege.columns,
      CASE privilege.grantee WHEN 0 THEN 'PUBLIC' ELSE privilege.grantee::regrole::text END,
      CASE WHEN privilege.is_grantable THEN 'WITH GRANT OPTION' END);
  END LOOP;
END $$;

CREATE TABLE IF NOT EXISTS hive_nodes (id serial PRIMARY KEY, hostname text NOT NULL UNIQUE);
ALTER TABLE hive_nodes
  ADD IF NOT EXISTS node_type text NOT NULL DEFAULT 'unknown',
  ADD IF NOT EXISTS machine_id text,
  ADD IF NOT EXISTS hw_profile jsonb NOT NULL DEFAULT '{}',
  ADD IF NOT EXISTS capabilities jsonb NOT NULL DEFAULT '{}',
  ADD IF NOT EXISTS status text NOT NULL DEFAULT 'offline',
  ADD IF NOT EXISTS last_seen timestamptz,
  -- The name that the machine asked for, where another machine had it already.
  ADD IF NOT EXISTS claimed_hostname text,
  -- The key of the latest registration.
  ADD IF NOT EXISTS key_fingerprint text,
  -- NULL for a node that sends no heartbeat.
  ADD IF NOT EXISTS heartbeat_seconds integer;
CREATE INDEX IF NOT EXISTS hive_nodes_claimed ON hive_nodes (claimed_hostname, machine_id)
  WHERE claimed_hostname IS NOT NULL;

CREATE TABLE IF NOT EXISTS task_costs (id bigserial PRIMARY KEY, node_id integer REFERENCES hive_nodes (id));
ALTER TABLE task_costs
  ALTER node_id DROP NOT NULL,
  ADD IF NOT EXISTS node_hostname text,
  ADD IF NOT EXISTS task_id text,
  ADD IF NOT EXISTS provider text,
  ADD IF NOT EXISTS model text,
  ADD IF NOT EXISTS input_tokens bigint,
  ADD IF NOT EXISTS output_tokens bigint,
  ADD IF NOT EXISTS cache_read_tokens bigint,
  ADD IF NOT EXISTS cache_write_tokens bigint,
  ADD IF NOT EXISTS cost_usd numeric,
  ADD IF NOT EXISTS success boolean,
  ADD IF NOT EXISTS screenshot_uuid text,
  ADD IF NOT EXISTS finished_at timestamptz DEFAULT now(),
  ADD IF NOT EXISTS machine_id text,
  ADD IF NOT EXISTS report_id text,
  -- The node key that sent the report; NULL for a shared key.
  ADD IF NOT EXISTS key_name text,
  -- The fields of the report that have no column.
  ADD IF NOT EXISTS extra_fields jsonb;
-- Scoped to the sender, so that nobody can use up the report_id of another.
CREATE UNIQUE INDEX IF NOT EXISTS task_costs_once
  ON task_costs (report_id, node_hostname, coalesce(key_name, ''), coalesce(machine_id, ''))
  WHERE report_id IS NOT NULL;
CREATE INDEX IF NOT EXISTS task_costs_unlinked ON task_costs (node_hostname, machine_id) WHERE node_id IS NULL;

DO $$
DECLARE
  node_ids text := pg_get_serial_sequence('hive_nodes', 'id');
  highest_id bigint := greatest((SELECT max(id) FROM hive_nodes), (SELECT max(node_id) FROM task_costs));
BEGIN
  -- A float or a fixed scale would round money.
  IF (SELECT format_type(atttypid, atttypmod) FROM pg_attribute
      WHERE attrelid = 'task_costs'::regclass AND attname = 'cost_usd') <> 'numeric' THEN
    ALTER TABLE task_costs ALTER cost_usd TYPE numeric USING cost_usd::text::numeric;
  END IF;
  -- After a restore, or with hive_nodes made anew, a new node must not get the id of an old one's costs.
  IF highest_id > coalesce(pg_sequence_last_value(node_ids::regclass), 0) THEN
    PERFORM setval(node_ids, highest_id);
  END IF;
END $$;

-- Revoked keys stay: they keep their name's row from other callers, and nothing authorizes them again.
CREATE TABLE IF NOT EXISTS hive_keys (
  fingerprint  text PRIMARY KEY,
  name         text NOT NULL,
  kind         text NOT NULL CHECK (kind IN ('shared', 'node')),
  public_key   text NOT NULL,
  from_pattern text,
  created_at   timestamptz NOT NULL DEFAULT now(),
  expires_at   timestamptz,
  revoked_at   timestamptz,
  last_used_at timestamptz
);
CREATE INDEX IF NOT EXISTS hive_keys_name ON hive_keys (name);
CREATE UNIQUE INDEX IF NOT EXISTS hive_keys_one_live ON hive_keys (name) WHERE revoked_at IS NULL;
