// The manual's steps, as a new user follows them.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import { carry, NAME, pointName } from './provision/recovery/hive.ts'
import { ROOT } from './support/images.ts'
import { commandsUnder } from './support/manual.ts'
import { hostForTest } from './support/mother.ts'
import { startNetwork } from './support/network.ts'

const read = (path) => readFileSync(`${ROOT}/${path}`, 'utf8')
/** Image files stand for the sticks. */
const stepsOf = (page) =>
  [...read(`docs/how-to/${page}.md`).matchAll(/^## (\d\. .*)/gm)].map(([, heading]) =>
    commandsUnder(`how-to/${page}`, heading)
      .join('')
      .replaceAll('mother.example.org', NAME)
      .replaceAll('--device /dev/', '--image /root/'),
  )

test('a first hive, a batch of sticks and a lost stick', async () => {
  const [mother, node] = await Promise.all([hostForTest('servers'), hostForTest('bare', { name: 'stick' })])
  const network = await startNetwork(node)
  const address = await network.join(mother)
  await Promise.all([mother, node].map((host) => pointName(host, address)))

  const [makeMother, writeSeed, join, look] = stepsOf('first-hive')
  expect(await mother.sh(makeMother)).toMatch(
    /ok +round-trip.*\nNext, write a seed .*colibri-bridge seed --node[^\n]*$/s,
  )
  await mother.sh(writeSeed)
  await carry('/root/kitchen', mother, node)
  await node.sh(join)
  expect(await mother.sh(look)).toMatch(/^kitchen .* online.*^kitchen .* 0\.01/ms)

  await node.sh("ssh-keygen -qt ed25519 -N '' -f /root/.ssh/id_ed25519")
  await mother.sh(
    'mkdir -p /root/.ssh && cat >/root/.ssh/authorized_keys',
    await node.read('/root/.ssh/id_ed25519.pub'),
  )
  await node.sh(
    `ssh-keyscan ${NAME} >/root/.ssh/known_hosts && truncate -s 8M /root/stick.img && mke2fs -q /root/stick.img`,
  )
  const [checkImage, seedSticks, listSeeded] = stepsOf('batch-of-sticks')
  await node.sh(checkImage + seedSticks)
  expect((await mother.sh(listSeeded)).match(/^\w+(?= .* seeded )/gm)).toEqual(['attic', 'garage'])

  await node.sh('colibri-bridge node --seed /root/sdb --yes')
  const [shutOut, lookBack, replace] = stepsOf('lost-stick')
  expect(await mother.sh(shutOut + lookBack)).toMatch(/garage .* revoked/)
  await mother.sh(replace)
  expect(await mother.sh(listSeeded)).toMatch(/^garage /m)

  expect(await mother.sh(/```sh\n(.*?)```/s.exec(read('docs/tables.md'))[1])).toMatch(/kitchen \| 0\.01/)
})

test("the tables' page names every table and column, and the README has the doctor's own words", async () => {
  const mother = await hostForTest('mother')
  const names = await mother.sql(`SELECT table_name FROM information_schema.tables WHERE table_schema = 'public'
    UNION SELECT column_name FROM information_schema.columns WHERE table_name IN ('hive_nodes', 'task_costs')`)
  expect(names.split('\n').filter((name) => !new RegExp(`[\` ]${name}[\`\n]`).test(read('docs/tables.md')))).toEqual([])

  await mother.sql('REVOKE SELECT ON hive_nodes FROM colibri')
  expect((await mother.run('colibri-bridge doctor')).stdout).toContain(
    /Root cause: .*?(?=```)/s.exec(read('README.md'))[0],
  )
})
