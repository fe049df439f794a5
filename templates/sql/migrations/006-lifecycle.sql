-- What `fleet` has done to nodes and their history.

-- Apart from hive_nodes, which the bridge writes. It goes by name, because a stick that never booted has no row there.
CREATE TABLE IF NOT EXISTS hive_marks (
  name      text PRIMARY KEY,
  mark      text NOT NULL CHECK (mark IN ('parked', 'retired')),
  marked_at timestamptz NOT NULL DEFAULT now()
);

ALTER TABLE hive_nodes
  -- A renamed node without a key of its own goes on calling under one of these.
  ADD IF NOT EXISTS former_hostnames text[];
CREATE INDEX IF NOT EXISTS hive_nodes_former ON hive_nodes USING gin (former_hostnames) WHERE former_hostnames IS NOT NULL;

-- Enough of each deleted report to know it when it comes again. Its time would not do: a node's clock may be wrong.
CREATE TABLE IF NOT EXISTS hive_deleted_reports (
  -- From colibri_report_id().
  report_id     text NOT NULL,
  node_hostname text NOT NULL,
  key_name      text,
  machine_id    text
);
CREATE INDEX IF NOT EXISTS hive_deleted_reports_id ON hive_deleted_reports (report_id, node_hostname);
