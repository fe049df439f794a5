-- Default privileges may have let others write a new table. Whoever could dump the database before can do so still.
DO $$
DECLARE
  role_name text;
  privilege text;
BEGIN
  FOR role_name, privilege IN
    SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END, privilege_type
    FROM pg_class, aclexplode(relacl) WHERE oid = '{{table}}'::regclass AND grantee <> relowner AND privilege_type <> 'SELECT'
  LOOP
    EXECUTE format('REVOKE %s ON {{table}} FROM %s', privilege, role_name);
  END LOOP;
  FOR role_name IN
    SELECT oid::regrole::text FROM pg_roles
    WHERE NOT rolsuper AND rolname !~ '^pg_'
      AND has_table_privilege(oid, 'hive_nodes', 'SELECT') AND has_table_privilege(oid, 'task_costs', 'SELECT')
  LOOP
    EXECUTE format('GRANT SELECT ON %s TO %s', concat_ws(', ', '{{table}}', (
      SELECT string_agg(objid::regclass::text, ', ') FROM pg_depend JOIN pg_sequence ON seqrelid = objid
      WHERE refobjid = '{{table}}'::regclass)), role_name);
  END LOOP;
END $$;
