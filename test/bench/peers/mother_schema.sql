-- The hive schema as the shell bridge leaves it.
CREATE TABLE IF NOT EXISTS hive_nodes (
  id           serial PRIMARY KEY,
  hostname     text NOT NULL UNIQUE,
  node_type    text NOT NULL DEFAULT 'unknown',
  machine_id   text,
  hw_profile   jsonb NOT NULL DEFAULT '{}',
  capabilities jsonb NOT NULL DEFAULT '{}',
  status       text NOT NULL DEFAULT 'offline',
  last_seen    timestamptz
);

CREATE TABLE IF NOT EXISTS task_costs (
  id                 bigserial PRIMARY KEY,
  node_id            integer REFERENCES hive_nodes (id),
  task_id            text,
  provider           text,
  model              text,
  input_tokens       bigint,
  output_tokens      bigint,
  cache_read_tokens  bigint,
  cache_write_tokens bigint,
  cost_usd           numeric,
  success            boolean,
  screenshot_uuid    text,
  finished_at        timestamptz DEFAULT now()
);

CREATE OR REPLACE FUNCTION derive_capabilities() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
  vendor text := NEW.hw_profile #>> '{gpu,0,vendor}';
  ram    numeric := coalesce((NEW.hw_profile ->> 'ram_gb')::numeric, 0);
BEGIN
  NEW.capabilities := jsonb_build_object(
    'has_gpu', vendor IS NOT NULL,
    'gpu_vendor', vendor,
    'can_run_local_llm', ram >= 16,
    'inference_tier', CASE WHEN vendor IS NOT NULL THEN 'gpu' WHEN ram >= 16 THEN 'cpu' ELSE 'none' END);
  RETURN NEW;
END $$;

DROP TRIGGER IF EXISTS hive_nodes_capabilities ON hive_nodes;
CREATE TRIGGER hive_nodes_capabilities BEFORE INSERT OR UPDATE ON hive_nodes
  FOR EACH ROW EXECUTE FUNCTION derive_capabilities();

GRANT SELECT, INSERT, UPDATE ON hive_nodes, task_costs TO colibri;
GRANT USAGE ON ALL SEQUENCES IN SCHEMA public TO colibri;
