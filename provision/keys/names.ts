// What goes by a node's name in the database, and so has to follow it to a new one.

import type pg from 'pg'

/** Takes its turn with cost reports and with registrations of new names, until the transaction ends. */
export async function lockNames(client: pg.Client): Promise<void> {
  await client.query("SELECT pg_advisory_xact_lock(hashtext('colibri names'))")
}

/** Renames a node's row and its mark. */
export async function renameRow(client: pg.Client, from: string, to: string): Promise<void> {
  // Only a database that was restored has another node in the way.
  await client.query("UPDATE hive_nodes SET hostname = left(hostname, 240) || '-' || id WHERE hostname = $1", [to])
  await client.query('DELETE FROM hive_marks WHERE name = $1', [to])
  await client.query('UPDATE hive_nodes SET hostname = $2 WHERE hostname = $1', [from, to])
  await client.query('UPDATE hive_marks SET name = $2 WHERE name = $1', [from, to])
}

/** Renames node keys with their rows and reports. A report that is sent again is known by the name of its key. */
export async function renameKeys(client: pg.Client, names: Map<string, string>): Promise<void> {
  // After a restore several renames are due at once, and one may take the name that another gives up.
  const via = (place: number): string => `colibri-renaming-${place}`
  const moves = [...names]
  const steps =
    moves.length > 1
      ? [...moves.map(([from], place) => [from, via(place)]), ...moves.map(([, to], place) => [via(place), to])]
      : moves
  for (const [from = '', to = ''] of steps) {
    await renameRow(client, from, to)
    for (const table of ['task_costs', 'hive_deleted_reports'])
      await client.query(`UPDATE ${table} SET key_name = $2::text, node_hostname = $2::text WHERE key_name = $1`, [
        from,
        to,
      ])
  }
}
