// A registration inside an open MCP session, beside the bare upsert through pg.
import { execSync, spawn } from 'node:child_process'
import { once } from 'node:events'
import { connect } from '../../provision/postgres/connect.ts'
import { registration } from '../support/calls.ts'
import { START_SERVICES } from '../support/images.ts'
import { moveToThrowawayHost, printOverhead, race, timed } from './measure.ts'

moveToThrowawayHost('mother')
execSync(START_SERVICES, { stdio: 'ignore' })
const peer = { uid: Number(execSync('id -u colibri')) }
const database = await connect({
  host: '/var/run/postgresql',
  port: 5432,
  user: 'colibri',
  database: 'mother_hive',
  peer,
})
const { rows } = await database.query('SELECT fingerprint FROM hive_keys')
const session = spawn('colibri-mcp-ssh', ['--key', rows[0].fingerprint], { stdio: ['pipe', 'pipe', 'inherit'] })

const hw_profile = { ram_gb: 32, gpu: [{ vendor: 'nvidia', vram_gb: 12 }] }
const upsert = () =>
  database.query(
    `INSERT INTO hive_nodes (hostname, node_type, machine_id, hw_profile, status, last_seen) VALUES ($1, $2, $3, $4, 'online', now())
     ON CONFLICT (hostname) DO UPDATE SET node_type = excluded.node_type, machine_id = excluded.machine_id,
       hw_profile = excluded.hw_profile, status = 'online', last_seen = now()
     RETURNING hostname, capabilities`,
    ['bare', 'disk', 'm', hw_profile],
  )
async function register() {
  session.stdin.write(registration({ hostname: 'session', node_type: 'disk', machine_id: 'm', hw_profile }))
  const [reply] = await once(session.stdout, 'data')
  if (!JSON.parse(reply).result) throw new Error(String(reply))
}
const repeated = (work) => async (runs) => {
  const times = []
  while (times.length < runs) times.push(await timed(work))
  return times
}

const [ours, bare] = await race([repeated(register), repeated(upsert)], { turns: 10, runs: 200 })
printOverhead('Registration in an open session, against the bare upsert', ours, bare, 3)
session.stdin.end()
await database.end()
