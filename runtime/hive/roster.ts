// Which nodes the hive has, and the status of each. Every view, and `fleet`, takes that from here.

const MISSED_HEARTBEATS = 3
/** A node without a heartbeat is given as long as one with the usual interval. */
const USUAL_HEARTBEAT_SECONDS = 300
const GRACE_SECONDS = `${MISSED_HEARTBEATS} * coalesce(heartbeat_seconds, ${USUAL_HEARTBEAT_SECONDS})::bigint`

/** SQL about a row of hive_nodes. It holds until both machines have not taken turns for a while. */
export const ON_TWO_MACHINES = `coalesce(two_machines_at > now() - make_interval(secs => ${GRACE_SECONDS}), false)`

/**
 * SQL for the rows of hive_nodes, and for the node keys that have none yet (their `id` is null).
 * A node's key is the latest of its name, or else that of its last registration. A newer key ends a retirement.
 */
export const ROSTER = `
  SELECT node.id, coalesce(hostname, own.name) AS hostname,
         CASE WHEN mark IS NOT NULL THEN mark
              WHEN key_state <> 'live' THEN key_state
              WHEN own.fingerprint IS DISTINCT FROM key_fingerprint AND own.name IS NOT NULL AND key.last_used_at IS NULL THEN 'seeded'
              WHEN status IS DISTINCT FROM 'online' THEN coalesce(status::text, 'unknown')
              WHEN quiet <= ${GRACE_SECONDS} THEN 'online'
              WHEN heartbeat_seconds IS NULL OR quiet IS NULL THEN 'unknown'
              ELSE 'offline' END AS status,
         marked_at, last_seen, quiet, heartbeat_seconds, node_type, machine_id, hw_profile, capabilities,
         hw_profile::jsonb #> '{colibri,version}' AS kit_version,
         key.name AS key_name, key.kind AS key_kind, key_state, coalesce(own.fingerprint, key_fingerprint) AS key_fingerprint,
         ${ON_TWO_MACHINES} AND key.fingerprint IS NOT DISTINCT FROM key_fingerprint AS on_two_machines
  FROM hive_nodes AS node
  FULL JOIN (SELECT DISTINCT ON (name) name, fingerprint, created_at FROM hive_keys WHERE kind = 'node'
             ORDER BY name, revoked_at DESC NULLS FIRST) AS own ON own.name = hostname::text
  LEFT JOIN hive_keys AS key ON key.fingerprint = coalesce(own.fingerprint, key_fingerprint)
  LEFT JOIN hive_marks ON hive_marks.name = coalesce(hostname::text, own.name)
                      AND (mark = 'retired' AND own.created_at > marked_at) IS NOT true,
  LATERAL (SELECT date_part('epoch', now()) - date_part('epoch', last_seen::timestamptz) AS quiet,
                  CASE WHEN key.revoked_at IS NOT NULL THEN 'revoked' WHEN key.disabled THEN 'disabled'
                       WHEN key.expires_at <= now() THEN 'expired' WHEN key.name IS NOT NULL THEN 'live' END AS key_state) AS derived
  WHERE node.id IS NOT NULL OR key.revoked_at IS NULL OR mark IS NOT NULL`
