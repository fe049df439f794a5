// backup and restore, beside bare pg_dump and pg_restore with their custom format.
// Usage: npm run bench -- backup [ROWS...]
import { startHost } from '../support/host.ts'
import { command, printOverhead, race } from './measure.ts'

delete process.env.NODE_OPTIONS
const AS_POSTGRES = 'cd / && runuser -u postgres --'
const SIZES = process.argv.length > 2 ? process.argv.slice(2).map(Number) : [1_000_000, 10_000_000]

for (const rows of SIZES) {
  const host = await startHost('mother')
  try {
    await host.sql(`INSERT INTO hive_nodes (hostname) SELECT 'node-' || n FROM generate_series(1, 1000) AS n;
      INSERT INTO task_costs (node_id, node_hostname, key_name, machine_id, report_id, task_id, provider, model, input_tokens,
                              output_tokens, cache_read_tokens, cache_write_tokens, cost_usd, success, finished_at)
      SELECT 1 + n % 1000, 'node-' || 1 + n % 1000, 'node-' || 1 + n % 1000, md5((n % 1000)::text), gen_random_uuid(), 'task-' || n,
             'provider-' || n % 5, 'model-' || n % 40, random() * 1e5, random() * 1e4, 0, 0, round(random()::numeric, 6), n % 9 > 0,
             now() - (${rows} - n) * interval '1 second'
      FROM generate_series(1, ${rows}) AS n;
      VACUUM ANALYZE`)
    const turns = { turns: rows > 2e6 ? 1 : 5, runs: 1 }
    const peak = (script) => `/usr/bin/time -f %M -o /root/peak ${script}`
    const printPeak = async () =>
      console.log(`  its largest process: ${Math.round((await host.read('/root/peak')) / 1024)} MB`)
    const dumps = [
      peak('colibri-bridge backup --out /root/mother.tar'),
      `${AS_POSTGRES} pg_dump -Fc mother_hive >/root/dump`,
    ]
    printOverhead(
      `backup of ${rows} rows`,
      ...(await race(
        dumps.map((each) => command(host, each)),
        turns,
      )),
      1.3,
    )
    await printPeak()

    // Each starts without a database, so that no hive is saved first.
    const before = `${AS_POSTGRES} dropdb --force mother_hive`
    const restores = [
      command(host, peak('colibri-bridge restore /root/mother.tar --yes'), { before }),
      command(host, `${AS_POSTGRES} pg_restore --create -d postgres </root/dump`, { before }),
    ]
    printOverhead(`restore of ${rows} rows`, ...(await race(restores, turns)), 1.3)
    await printPeak()
  } finally {
    await host.stop()
  }
}
