-- What in an existing database the migrations cannot work with, and what its owner can do about it.
SELECT format('the table %s is outside the schema public, where the bridge looks for it', oid::regclass) AS problem,
       format('Move it, and the functions that go with it: ALTER TABLE %s SET SCHEMA public', oid::regclass) AS advice
FROM pg_class
WHERE relkind IN ('r', 'p') AND relnamespace::regnamespace::text <> 'public' AND CASE
  WHEN relname IN ('hive_nodes', 'usb_nodes') THEN coalesce(to_regclass('hive_nodes'), to_regclass('usb_nodes')) IS NULL
  WHEN relname = 'task_costs' THEN to_regclass('task_costs') IS NULL END
UNION ALL
SELECT format('%s.id is not a serial or identity column, which the bridge needs', relname),
       format('Make it one. Where a sequence fills it already: ALTER SEQUENCE its_name OWNED BY %s.id', relname)
FROM pg_class
WHERE oid IN (coalesce(to_regclass('hive_nodes'), to_regclass('usb_nodes')), to_regclass('task_costs'))
  AND NOT EXISTS (
    SELECT FROM pg_attribute, pg_depend JOIN pg_sequence ON seqrelid = objid
    WHERE attrelid = pg_class.oid AND attname = 'id' AND refobjid = attrelid AND refobjsubid = attnum)
UNION ALL
SELECT format('the table %s belongs to %s, who is no superuser, and so no event can be recorded', relname, rolname),
       format('See that it has no trigger or rule of that role. Then: ALTER TABLE %s OWNER TO CURRENT_USER', relname)
FROM pg_class JOIN pg_roles ON pg_roles.oid = relowner
WHERE pg_class.oid IN (to_regclass('hive_events'), to_regclass('hive_keys')) AND NOT rolsuper
UNION ALL
SELECT format('cost_usd must be widened from %s, which rounds money, and these views use it: %s',
              format_type(atttypid, atttypmod), string_agg(DISTINCT ev_class::regclass::text, ', ')),
       'Drop the views, run this again, and create them anew. psql shows their text with \sv NAME, and their grants with \dp NAME.'
FROM pg_attribute
JOIN pg_depend ON refobjid = attrelid AND refobjsubid = attnum AND classid = 'pg_rewrite'::regclass
JOIN pg_rewrite ON pg_rewrite.oid = objid
WHERE attrelid = to_regclass('task_costs') AND attname = 'cost_usd' AND format_type(atttypid, atttypmod) <> 'numeric'
GROUP BY atttypid, atttypmod
