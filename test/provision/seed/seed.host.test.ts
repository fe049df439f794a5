import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { callerWith } from '../../support/calls.ts'
import { startHost } from '../../support/host.ts'
import { ROOT } from '../../support/images.ts'
import { withLoop } from '../../support/loop.ts'
import { AUTHORIZED_KEYS, hostForTest, openCheckout } from '../../support/mother.ts'
import { commandsOn } from './commands.ts'
import { diskScript, SEED_AT } from './media/disks.ts'

let host = null
let on = null
const seed = (flags) => host.run(`colibri-bridge seed ${flags}`)
const authorized = async () => [await on.liveKeys(), await host.read(AUTHORIZED_KEYS)]

beforeAll(async () => {
  host = await startHost('mother')
  on = commandsOn(host)
})
afterAll(() => host.stop())

test('a seed gets a generated name and a key that only it holds, and keeps key and address on a second run', async () => {
  const [, name] = /key +(node-[\da-f]{6}) \(new\)/.exec(await on.seed('plain', ''))
  expect((await (await callerWith(host, '/root/plain')).register({ hostname: 'clawdie-live' })).hostname).toBe(name)
  const secret = await host.sh('sed -n 5p /root/plain/colibri/ssh/mother-mcp')
  expect((await host.run(`grep -rlF -e '${secret}' /var/db /var/lib/postgresql /tmp`)).stdout).toBe('')

  const state = async () => [
    await authorized(),
    await host.sh("find /root/plain -type f -printf '%P %m %i %T@\\n' | sort"),
  ]
  const before = await state()
  expect(before[1].replace(/ 600 .*/g, '')).toBe('colibri/ssh/config\ncolibri/ssh/known_hosts\ncolibri/ssh/mother-mcp')
  expect(await seed('--to /root/plain')).toMatchObject({ code: 0, stdout: expect.stringContaining(`${name} (kept)`) })
  expect(await state()).toEqual(before)
})

test("a shared or foreign key is replaced only on a yes, and the operator's files and hosts stay", async () => {
  await host.sh(`cp -r /root/seed /root/old; mkdir -p /root/foreign/colibri/ssh; cd /root/foreign/colibri; echo A=1 >env; cd ssh
    ssh-keygen -qt ed25519 -N '' -f mother-mcp; echo "git.test $(cut -d' ' -f1,2 mother-mcp.pub)" >known_hosts
    printf '\\xef\\xbb\\xbfHost git\\r\\n  HostName git.test\\r\\nHost mother\\r\\n  HostName stale.test' >config`)
  const before = await authorized()
  expect(await seed('--to /root/old')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/live shared key.*--yes/),
  })
  expect(await seed('--to /root/foreign')).toMatchObject({
    code: 1,
    stderr: expect.stringMatching(/does not know.*--yes/),
  })
  expect(await authorized()).toEqual(before)

  await on.seed('foreign', '--node foreign --yes')
  const stick = await callerWith(host, '/root/foreign')
  expect((await stick.register({ hostname: 'x' })).hostname).toBe('foreign')
  expect(await host.sh(`${stick.ssh} -G git`)).toContain('hostname git.test')
  expect(await host.sh('cd /root/foreign/colibri; cat env ssh/known_hosts')).toMatch(/^A=1\ngit.test ssh-ed25519/)
})

test('a name that has a row or a live key is taken over only on a yes, and --yes revokes no live key', async () => {
  const shared = await callerWith(host)
  await shared.register({ hostname: 'taken', machine_id: 'm1' })
  const id = await host.sql("SELECT id FROM hive_nodes WHERE hostname = 'taken'")
  expect((await seed('--to /root/taken --node taken')).stderr).toMatch(/registered as taken.*Take over.*--yes/)
  await on.seed('taken', '--node taken --yes')
  const [before, old] = [await authorized(), await on.fingerprintIn('taken')]
  expect((await seed('--to /root/spare --node taken --yes')).stderr).toMatch(/live key elsewhere.*--replace/)
  expect(await seed('--to /root/spare --node taken --check')).toMatchObject({
    code: 3,
    stdout: expect.stringContaining(`revoke the live key ${old}`),
  })
  expect((await seed('--to /root/taken --node other --check')).stderr).toContain('holds the live key taken')
  expect((await seed('--to /root/spare --node Taken --replace')).stderr).toContain('differs from that only in case')
  expect(await authorized()).toEqual(before)
  expect(await on.seed('spare', '--node taken --replace')).toContain(
    `Revoked the live key that taken had before: ${old}`,
  )

  expect((await (await callerWith(host, '/root/taken')).call('tools')).stderr).toContain('Permission denied')
  await (await callerWith(host, '/root/spare')).register({ hostname: 'x', machine_id: 'm2' })
  expect(await host.sql("SELECT id, machine_id FROM hive_nodes WHERE hostname = 'taken'")).toBe(`${id}|m2`)
})

test('a device is formatted only after a confirmation that describes it, and its seed then works', async () => {
  await host.sh(diskScript('/tmp/stick.img', 'mbr', 'PHOTOS'))
  await withLoop(host, '/tmp/stick.img', async (device) => {
    const flags = `--device ${device} --node stick --address 127.0.0.1 --format --partition 3`
    const { code, stderr } = await seed(flags)
    expect(code).toBe(1)
    expect(stderr).toMatch(
      /unknown model, 44 MiB[\s\S]*partition 3: 34 MiB, FAT, label PHOTOS[\s\S]*Erase partition 3.*--yes/,
    )
    expect(await host.sh(`blkid -p -O ${SEED_AT} ${device}`)).toContain('PHOTOS')
    expect(await seed(`${flags} --yes`)).toMatchObject({ code: 0 })
  })
  await host.sh(`mkdir /root/stick; mcopy -s -i /tmp/stick.img@@${SEED_AT} ::/colibri /root/stick`)
  expect((await (await callerWith(host, '/root/stick')).register({ hostname: 'x' })).hostname).toBe('stick')
})

test('a wrong, full or read-only target changes no key, not even the one that it was to replace', async () => {
  await on.seed('safe')
  await host.sh(`mkdir /tmp/ro; mount -t tmpfs -o ro tmpfs /tmp/ro; cd /tmp; head -c 1M /dev/urandom >junk.img
    mkfs.fat -C -n CLAWDIESEED full.img 512; cat junk.img | mcopy -i full.img - ::/filler || :`)
  const before = await authorized()
  const faults = {
    '--to /tmp/ro': 'it is read-only',
    '--to /media/absent': 'Is the stick mounted?',
    '--image /tmp/full.img': 'it is full',
    '--image /tmp/junk.img': 'no FAT volume labelled CLAWDIESEED',
  }
  for (const [target, fault] of Object.entries(faults)) {
    expect(await seed(`${target} --node safe --replace`)).toMatchObject({
      code: 1,
      stderr: expect.stringContaining(fault),
    })
  }
  expect(await authorized()).toEqual(before)
})

test.each([
  ['', '--device DEV'],
  ['--image /tmp/x.img', '--shared'],
  ['--to /tmp/x --node "a b"', '--node takes a hostname'],
  ['--to -', "can't go to stdout"],
  ['--image - --shared', "can't go to stdout"],
  ['--from /etc/passwd --image /etc/../etc/passwd', 'name the same place'],
  ['--to /tmp/x --node a --node b', 'once for each --node'],
  ['--to /tmp/x --to /tmp/y --node a --node a', 'given twice'],
  ['--to /tmp/x --mother 127.0.0.1 --shared', '--from DIR'],
])('`seed %s` is wrong usage', async (flags, hint) => {
  expect(await seed(flags)).toMatchObject({ code: 2, stderr: expect.stringContaining(hint) })
})

test('--check changes nothing and exits 3 until the seed is right, and --json says the same', async () => {
  const report = async (flags) => {
    const { code, stdout } = await seed(`--image /root/checked.img --node checked --json ${flags}`)
    const { steps, ...rest } = JSON.parse(stdout)
    return { code, ...rest, ...steps[0] }
  }
  const before = await authorized()
  expect(await report('--check')).toMatchObject({ code: 3, ok: true, changed: 1, status: 'pending', key: 'new' })
  expect([await authorized(), (await host.run('test -e /root/checked.img')).code]).toEqual([before, 1])
  const { fingerprint, ...written } = await report('--allow-from 10.0.0.0/8')
  expect(written).toMatchObject({ code: 0, changed: 1, status: 'changed', name: 'checked', mother: '127.0.0.1:22' })
  expect(await on.liveKeys()).toContain(`checked|${fingerprint}`)
  expect(await report('--check --allow-from 10.0.0.0/8')).toMatchObject({ code: 0, changed: 0, status: 'ok' })

  const state = async () => [
    await authorized(),
    await host.sh('md5sum /root/checked.img'),
    await host.sql('TABLE hive_seeds'),
  ]
  const seeded = await state()
  for (const flags of ['--format', '--allow-from any', '--address hive.test'])
    expect(await report(`--check ${flags}`)).toMatchObject({ code: 3, key: 'kept', fingerprint })
  expect(await state()).toEqual(seeded)
  await host.sh('mv /root/checked.img /root/first.img')
  expect(await report('--yes')).toMatchObject({ code: 1, ok: false, changed: 0, status: 'failed' })
  expect((await report('--replace')).revoked).toEqual({ name: 'checked', fingerprint, status: 'live' })
})

test('what is exported under sudo belongs to the person who ran it, and to nobody else', async () => {
  await host.sh(`useradd -m ann; echo 'ann ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ann; cd /home/ann
    runuser -u ann -- sudo colibri-bridge seed --to out --node exported
    runuser -u ann -- sudo colibri-bridge seed --from out --image out/stick.img >said`)
  expect(await host.sh("find /home/ann/out -printf '%u %y %m\\n' | sort -u")).toBe('ann d 700\nann f 600')
  // Not the folder, which holds the new image.
  expect(await host.read('/home/ann/said')).toContain('Delete out/colibri/ssh/mother-mcp,')
})

test('mother --seed refuses what seed refuses: stdout, and a shared key that has expired', async () => {
  const exported = (folder) => host.run(`cd /tmp; colibri-bridge mother --json --seed ${folder}`)
  expect(await exported('-')).toMatchObject({ code: 2, stderr: expect.stringContaining("can't go to stdout") })
  await host.sh(`sed -i '/ mother-mcp-/s/restrict/restrict,expiry-time="20200101"/' ${AUTHORIZED_KEYS}`)
  expect((await exported('late')).stdout).toContain('has expired')
  expect((await seed('--to /tmp/late --shared')).stderr).toContain('has expired')
  await on.keys(`limit ${await on.fingerprintIn('seed')} --expires never`)
  expect((await host.run('ls -d /tmp/- /tmp/late')).stdout).toBe('')
})

test.each([
  { name: 'decide', asked: { shared: true } },
  { name: 'authorize', asked: { wish: { shared: true }, agreed: [] } },
])("mother's end of --mother refuses the shared key in $name", async (call) => {
  const { stdout } = await host.run('colibri-bridge seed --serve', `${JSON.stringify(call)}\n`)
  expect(stdout).toContain('the shared key does not leave mother')
})

describe('--from', () => {
  test('writes an export on a machine with no database and no root, also after Windows has had it', async () => {
    await on.seed('carried')
    const laptop = await hostForTest('bare', { name: 'laptop' })
    await openCheckout(laptop)
    await laptop.sh(
      `mkdir /tmp/w; cd /tmp/w; base64 -d | tar x; sed -i 's/$/ \\r/' carried/colibri/ssh/*; chown -R nobody .`,
      await host.sh('tar -C /root -c carried seed | base64'),
    )
    const asNobody = (flags) =>
      laptop.run(`cd /tmp/w; setpriv --reuid=nobody --clear-groups --regid=nogroup colibri-bridge seed ${flags}`)
    const onImage = (file) => laptop.sh(`mtype -i /tmp/w/new.img ::/colibri/ssh/${file}; echo`)
    expect((await asNobody('--image new.img --shared')).stderr).toContain('--from DIR')

    expect(await asNobody('--from carried --image new.img')).toMatchObject({ code: 0 })
    for (const file of ['mother-mcp', 'config', 'known_hosts']) {
      expect(await onImage(file)).toBe(await host.read(`/root/carried/colibri/ssh/${file}`))
    }
    expect((await asNobody('--from seed --image new.img')).stderr).toMatch(/holds another key.*--yes/)
    expect((await asNobody('--from carried --image new.img --shared')).stderr).toContain('holds the key of carried')

    await laptop.sh("printf 'Host git\\n  User me\\n' | mcopy -o -i /tmp/w/new.img - ::/colibri/ssh/config")
    const viaZx = 'npx zx provision/seed.ts --from /tmp/w/seed --image /tmp/w/new.img --address hive.test:2222 --yes'
    expect(await laptop.sh(`cd ${ROOT}; ${viaZx}`)).toContain('It replaced another key (colibri-node:carried')
    expect(await onImage('config')).toMatch(
      /^Host mother\n {2}HostName hive.test\n {2}Port 2222\n {2}User[\s\S]*Host git\n/,
    )
    expect(await onImage('mother-mcp')).toBe(await host.read('/root/seed/colibri/ssh/mother-mcp'))
  })
})
