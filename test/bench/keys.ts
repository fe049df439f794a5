// The key commands on a throwaway mother, with a few keys and with many.
// Usage: npm run bench -- keys [KEYS]
import { randomBytes } from 'node:crypto'
import { AUTHORIZED_KEYS } from '../../runtime/shared/names.ts'
import { sshBlob } from '../../runtime/shared/ssh-key.ts'
import { startHost } from '../support/host.ts'

const MANY = Number(process.argv[2] ?? 10_000)
const RUNS = 5
const COMMANDS = {
  'keys list': () => 'keys list',
  'keys list --json': () => 'keys list --json',
  'seed --to': (name) => `seed --to /root/${name} --node ${name}`,
  'seed --image': (name) => `seed --image /root/${name}.img --node ${name}-image`,
  'keys revoke': (name) => `keys revoke ${name} --yes`,
}

async function medians(host, round) {
  const result = []
  for (const words of Object.values(COMMANDS)) {
    const times = []
    for (let run = 0; run < RUNS; run++) {
      const start = performance.now()
      await host.sh(`colibri-bridge ${words(`${round}-${run}`)} >/tmp/output`)
      times.push(performance.now() - start)
    }
    result.push(Math.round(times.sort((a, b) => a - b)[RUNS >> 1]))
  }
  return result
}

const host = await startHost('mother')
try {
  const few = await medians(host, 'few')
  // Provisioning records the lines that lead to the bridge.
  const line = (_, n) =>
    `command="/usr/local/bin/colibri-mcp-ssh",restrict ssh-ed25519 ${sshBlob('ssh-ed25519', randomBytes(32)).toString('base64')} colibri-node:stick-${n}\n`
  await host.sh(`cat >>${AUTHORIZED_KEYS}; colibri-bridge mother --yes`, Array.from({ length: MANY }, line).join(''))
  const count = await host.sql('SELECT count(*) FROM hive_keys')
  const many = await medians(host, 'many')
  for (const [index, name] of Object.keys(COMMANDS).entries()) {
    const ratio = (many[index] / few[index]).toFixed(1)
    console.log(`${name.padEnd(18)}${few[index]} ms with a few keys, ${many[index]} ms with ${count} (${ratio} times)`)
  }
} finally {
  await host.stop()
}
