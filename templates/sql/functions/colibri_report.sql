-- Stores an array of cost reports, and returns how many were new. For `trial`, see colibri_register().
CREATE OR REPLACE FUNCTION colibri_report(caller_key text, trial boolean, reports jsonb) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
  node_key text;
  row_ids regclass := pg_get_serial_sequence('task_costs', 'id');
  added bigint;
BEGIN
  -- Either this sees a node that is registering right now, or that registration sees these reports. So too with
  -- a rename of the key, and with a prune.
  PERFORM pg_advisory_xact_lock_shared(hashtext('colibri names'));
  node_key := colibri_admit(caller_key, true);
  INSERT INTO task_costs (id, node_id, node_hostname, key_name, machine_id, report_id, task_id, provider, model,
                          input_tokens, output_tokens, cache_read_tokens, cache_write_tokens, cost_usd, success,
                          screenshot_uuid, finished_at, claimed_finished_at, extra_fields)
  OVERRIDING SYSTEM VALUE
  SELECT CASE WHEN trial THEN -place ELSE nextval(row_ids) END, colibri_node_of(node_key, host, machine),
         host, node_key, machine, given_id, typed.task_id, typed.provider, typed.model,
         (report ->> 'input_tokens')::numeric, (report ->> 'output_tokens')::numeric,
         coalesce(report ->> 'cache_read_tokens', report ->> 'cache_read_input_tokens', '0')::numeric,
         coalesce(report ->> 'cache_write_tokens', report ->> 'cache_creation_input_tokens', '0')::numeric,
         coalesce(report ->> 'cost_usd', report ->> 'cost')::numeric, (report ->> 'success')::boolean,
         typed.screenshot_uuid, finished, nullif(claimed, finished),
         nullif(report - '{node_hostname,machine_id,report_id,task_id,provider,model,input_tokens,output_tokens,
           cache_read_tokens,cache_write_tokens,cache_read_input_tokens,cache_creation_input_tokens,cost_usd,cost,success,
           screenshot_uuid,finished_at,colibri_stamp,colibri_age}'::text[], '{}')
  FROM (
    SELECT *, row_number() OVER (PARTITION BY given_id, host, CASE WHEN node_key IS NULL AND NOT is_uuid THEN machine END
                                 ORDER BY place) AS copy
    FROM jsonb_array_elements(reports) WITH ORDINALITY AS given (report, place),
         LATERAL (SELECT coalesce(node_key, report ->> 'node_hostname') AS host,
                         nullif(btrim(report ->> 'machine_id', E' \t\r\n'), '') AS machine,
                         nullif(report ->> 'report_id', '') AS given_id,
                         report ->> 'report_id' ~* '^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$' AS is_uuid,
                         (report ->> 'finished_at')::timestamptz AS claimed) AS fields
    ORDER BY place
  ) AS sent,
  colibri_finished_at(claimed, (report ->> 'colibri_age')::float8) AS finished,
  -- On an adopted mother these columns may be of any type, such as uuid.
  jsonb_populate_record(NULL::task_costs, jsonb_build_object(
    'task_id', report -> 'task_id', 'provider', report -> 'provider', 'model', report -> 'model',
    'screenshot_uuid', nullif(report ->> 'screenshot_uuid', ''))) AS typed
  -- Between two tries a stick may move to another machine, or a machine get another key. Under a shared key, only the
  -- machine tells two nodes apart. Nobody can guess a UUID, so one is known under any key.
  WHERE (given_id IS NULL OR copy = 1 AND (
    SELECT true FROM task_costs AS stored
    WHERE stored.report_id = given_id AND stored.node_hostname = host AND stored.key_name IS NOT DISTINCT FROM node_key
      AND (is_uuid OR node_key IS NOT NULL)
    UNION ALL
    SELECT true FROM task_costs AS stored WHERE is_uuid AND stored.report_id = given_id AND stored.machine_id = machine
    LIMIT 1) IS NULL)
  -- The same goes for those that were deleted.
  AND (
    SELECT true FROM hive_deleted_reports AS gone
    WHERE gone.report_id = colibri_report_id(given_id, typed.task_id::text, claimed) AND gone.node_hostname = host
      AND gone.key_name IS NOT DISTINCT FROM node_key
      AND (is_uuid OR node_key IS NOT NULL OR gone.machine_id IS NOT DISTINCT FROM machine)
    UNION ALL
    SELECT true FROM hive_deleted_reports AS gone WHERE is_uuid AND gone.report_id = given_id AND gone.machine_id = machine
    LIMIT 1) IS NULL
  ON CONFLICT (report_id, node_hostname, coalesce(key_name, ''), coalesce(machine_id, '')) WHERE report_id IS NOT NULL
  DO NOTHING;
  GET DIAGNOSTICS added = ROW_COUNT;
  -- A report that is here may not have reached a synchronous standby. Only a commit that wrote something waits for that.
  IF added = 0 THEN
    UPDATE hive_usage SET day = day WHERE fingerprint = caller_key;
  END IF;
  RETURN added;
END $$;
