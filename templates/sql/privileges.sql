-- What the role $1 needs in the database $2, what it is better without, and whether it holds each.
SELECT format('CONNECT ON DATABASE %I', $2::text) AS privilege, true AS needed, has_database_privilege($1::name, $2, 'CONNECT') AS held
UNION ALL
SELECT kind || ' ON SCHEMA public', kind = 'USAGE', has_schema_privilege($1, 'public', kind)
FROM unnest('{USAGE,CREATE}'::text[]) AS kind
UNION ALL
SELECT format('%s ON %s', kind, name), kind = ANY (needs), has_table_privilege($1, name, kind)
FROM (VALUES ('hive_nodes', '{SELECT,INSERT,UPDATE}'::text[]), ('task_costs', '{SELECT,INSERT}'), ('hive_keys', '{SELECT}'),
             ('hive_usage', '{SELECT,INSERT,UPDATE}'), ('hive_events', '{SELECT}'), ('hive_marks', '{SELECT}'),
             ('hive_deleted_reports', '{SELECT}'))
     AS tables (name, needs), unnest('{SELECT,INSERT,UPDATE,DELETE,TRUNCATE}'::text[]) AS kind
UNION ALL
SELECT 'SUPERUSER', false, rolsuper FROM pg_roles WHERE rolname = $1
UNION ALL
SELECT format('UPDATE (%s) ON %s', field, name), true, has_column_privilege($1, name, field, 'UPDATE')
FROM (VALUES ('task_costs', 'node_id'), ('hive_keys', 'last_used_at'), ('hive_keys', 'last_address')) AS fields (name, field)
UNION ALL
SELECT format('USAGE ON SEQUENCE %s', ids), true, has_sequence_privilege($1, ids, 'USAGE')
FROM unnest('{hive_nodes,task_costs}'::text[]) AS name, pg_get_serial_sequence(name, 'id') AS ids
UNION ALL
SELECT format('EXECUTE ON FUNCTION %s', oid::regprocedure), true, has_function_privilege($1, oid, 'EXECUTE')
FROM pg_proc WHERE proname LIKE 'colibri\_%' AND pronamespace = 'public'::regnamespace
