-- The row that a sender means, or NULL where there is none or it can't be told.
-- A node key means the row of its name. Other senders mean a row whose name no node key ever had, also by a name that
-- it had before `fleet rename`.
CREATE OR REPLACE FUNCTION colibri_node_of(node_key text, host text, machine text) RETURNS bigint
LANGUAGE plpgsql STABLE AS $$
DECLARE
  node record;
BEGIN
  IF node_key IS NOT NULL THEN
    RETURN (SELECT id FROM hive_nodes WHERE hostname = host);
  END IF;
  SELECT id, machine_id INTO node FROM hive_nodes
  WHERE (hostname = host OR former_hostnames @> ARRAY[host])
    AND NOT EXISTS (SELECT FROM hive_keys WHERE name = hostname AND kind = 'node')
  ORDER BY (machine_id = machine) IS true DESC, hostname = host, id LIMIT 1;
  IF node.machine_id = machine THEN
    RETURN node.id;
  END IF;
  IF machine IS NULL THEN
    RETURN CASE WHEN NOT EXISTS (SELECT FROM hive_nodes WHERE claimed_hostname = host) THEN node.id END;
  END IF;
  RETURN coalesce(
    (SELECT min(id) FROM hive_nodes WHERE claimed_hostname = host AND machine_id = machine
       AND NOT EXISTS (SELECT FROM hive_keys WHERE name = hostname AND kind = 'node')),
    CASE WHEN coalesce(node.machine_id, '') = '' THEN node.id END);
END $$;
