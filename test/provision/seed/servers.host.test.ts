// Servers that make their own keys. The playbook and the user data are those of docs/servers.md.
import { readFileSync } from 'node:fs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { BACK_OFF_FILE } from '../../../runtime/node/back-off.ts'
import { startHive } from '../../support/hive.ts'
import { ROOT } from '../../support/images.ts'
import { AUTHORIZED_KEYS } from '../../support/mother.ts'
import { MOTHER_ADDRESS } from '../../support/network.ts'
import { commandsOn } from './commands.ts'

const IMAGE = { name: 'joining', parent: 'servers', packages: 'ansible-core cloud-init' }
const [PLAYBOOK, USER_DATA] = readFileSync(`${ROOT}/docs/servers.md`, 'utf8').match(/(?<=^```yaml\n).*?(?=^```)/gms)

let [hive, mother, on] = []
const registered = () => mother.sql('SELECT hostname FROM hive_nodes')

beforeAll(async () => {
  hive = await startHive('mother', `echo ${MOTHER_ADDRESS} >/usr/local/etc/colibri/address`)
  mother = hive.mother
  on = commandsOn(mother)
})
afterAll(() => hive.stop())

test('the playbook joins a server, and changes nothing the second time', async () => {
  const server = await hive.blankNode('server', IMAGE)
  const key = await server.sh(`mkdir -p /root/.ssh; cd /root/.ssh; ssh-keygen -qt ed25519 -N '' -f id_ed25519
    ssh-keyscan -t ed25519 ${MOTHER_ADDRESS} >known_hosts; cat id_ed25519.pub`)
  await mother.write('/root/.ssh/authorized_keys', key)
  await server.write('/root/join.yml', PLAYBOOK)
  await server.write(
    '/root/hosts',
    `mother ansible_host=${MOTHER_ADDRESS}\n[servers]\nweb-1 ansible_connection=local\n`,
  )
  const play = () =>
    server.sh(
      'cd /root; ANSIBLE_PIPELINING=1 ansible-playbook -i hosts -e ansible_python_interpreter=/usr/bin/python3 join.yml',
    )

  expect(await play()).toMatch(/web-1 +: ok=8 +changed=6 /)
  expect(await registered()).toContain('web-1')
  const keys = await on.liveKeys()
  expect(await play()).toMatch(/web-1 +: ok=8 +changed=0 /)
  expect(await on.liveKeys()).toBe(keys)
})

test('cloud-init accepts the user data, and the server registers once its key is added', async () => {
  const server = await hive.blankNode('cloud', IMAGE)
  const pin = await mother.sh('grep ed25519 /root/seed/colibri/ssh/known_hosts')
  await server.write(
    '/root/user-data',
    USER_DATA.replace('mother.example.org', MOTHER_ADDRESS).replace(/mother ssh-.*/, pin),
  )
  // With no data source, cloud-init looks for no metadata service, and takes the user data as its config.
  await server.sh(`cd /etc/cloud/cloud.cfg.d; echo 'datasource_list: [None]' >zz-source.cfg
    cloud-init schema --config-file /root/user-data; cp /root/user-data zz-user.cfg
    for module in write_files runcmd; do cloud-init single --name $module; done`)
  const printed = await server.sh('$(find /var/lib/cloud -name runcmd -type f)')

  await mother.sh('colibri-bridge keys add web-2 --public-key -', printed.split('\n').at(-1))
  // As the next heartbeat does, when the pause after the first refusal is over.
  const heartbeat = () => server.run(`rm -f ${BACK_OFF_FILE}; colibri-mcp register`)
  await expect.poll(heartbeat, { timeout: 60_000 }).toMatchObject({ code: 0 })
  expect(await registered()).toContain('web-2')
})

test('a key gets one name, replaces a live key only with --replace, and stays out once it is revoked', async () => {
  await mother.sh(`cd /root; for key in old new foreign; do ssh-keygen -qt ed25519 -N '' -f $key; done
    echo "restrict,command=\\"true\\" $(cat foreign.pub)" >>${AUTHORIZED_KEYS}`)
  const old = await on.keys('add db --public-key /root/old.pub --allow-from 10.0.0.0/8')
  expect(old).toMatchObject({ name: 'db', kind: 'node', status: 'live', changed: true })
  expect((await on.keys('host-keys')).sticks).toContainEqual(expect.objectContaining({ name: 'db', source: 'seed' }))
  const refusal = async (words) => {
    const { code, stdout, stderr } = await mother.run(`cd /root; colibri-bridge keys add ${words}`)
    return `${code} ${stdout}${stderr}`
  }
  const before = await on.liveKeys()
  expect(await refusal('db --public-key new.pub --yes')).toMatch(/^1 .*pass --replace/)
  expect(await refusal('other --public-key old.pub --yes')).toMatch(/^1 .*is the key db/)
  expect(await refusal('other --public-key foreign.pub --yes')).toMatch(/^1 .*another use/)
  expect(await refusal('other --public-key absent')).toMatch(/^1 .*does not exist/)
  expect(await refusal('"a b" --public-key new.pub')).toMatch(/^2 .*takes a hostname/)
  expect(await on.liveKeys()).toBe(before)

  expect(await on.keys('add db --public-key /root/new.pub --replace')).toMatchObject({
    from: '10.0.0.0/8',
    revoked: { fingerprint: old.fingerprint },
  })
  expect(await refusal('db --public-key old.pub --replace')).toMatch(/^1 .*was revoked as db/)
})
