// Seeding over ssh. `ann` works on the laptop, and her key is only in her agent.
import { once } from 'node:events'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { callerWith } from '../../support/calls.ts'
import { standIn, startHive } from '../../support/hive.ts'
import { ROOT } from '../../support/images.ts'
import { withLoop } from '../../support/loop.ts'
import { AUTHORIZED_KEYS, openCheckout } from '../../support/mother.ts'
import { MOTHER_ADDRESS } from '../../support/network.ts'
import { commandsOn } from './commands.ts'
import { diskScript, SEED_AT } from './media/disks.ts'

let [hive, mother, laptop, on] = []
const AS_ANN = 'cd /home/ann; NO_COLOR=1 SSH_AUTH_SOCK=/home/ann/agent runuser -u ann --'
const seed = (flags, sudo = '') => laptop.run(`${AS_ANN} ${sudo} colibri-bridge seed ${flags}`)
const authorized = async () => [await on.liveKeys(), await mother.read(AUTHORIZED_KEYS)]
const fingerprintIn = (name) => laptop.sh(`ssh-keygen -lf /home/ann/${name}/colibri/ssh/mother-mcp | cut -d' ' -f2`)

/** Each turn is what to wait for on the screen, what to type then, and what to do before typing. */
async function onTerminal(flags, turns) {
  const terminal = laptop.spawn(`${AS_ANN} script -qec 'stty cols 300; colibri-bridge seed ${flags}' /dev/null`)
  const closed = once(terminal, 'close')
  let screen = ''
  terminal.stdout.on('data', (data) => {
    screen += data
  })
  let seen = 0
  for (const [prompt, keys, before] of turns) {
    await expect.poll(() => screen.slice(seen), { timeout: 60_000 }).toMatch(prompt)
    await before?.()
    seen = screen.length
    terminal.stdin.write(keys)
  }
  return { code: (await closed)[0], screen }
}

beforeAll(async () => {
  hive = await startHive()
  mother = hive.mother
  laptop = await hive.blankNode('laptop')
  on = commandsOn(mother)
  await Promise.all([mother, laptop].map(openCheckout))
  const key = await laptop.sh(`useradd -m ann; echo 'ann ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/ann
    ${AS_ANN} sh -ec 'mkdir .ssh; ssh-keygen -qt ed25519 -N "" -f key; ssh-agent -a agent >/dev/null; ssh-add -q key; rm key
      printf "Host hq\\n  HostName ${MOTHER_ADDRESS}\\n  User root\\n  RequestTTY force\\n" >.ssh/config
      printf "  ControlMaster auto\\n  ControlPath ~/.ssh/%%C\\n  ControlPersist yes\\n" >>.ssh/config
      ssh-keyscan -t ed25519 ${MOTHER_ADDRESS} >.ssh/known_hosts; cat key.pub'`)
  await mother.sh(`useradd -m free; useradd -m asked; echo 'asked:open sesame' | chpasswd
    printf 'free ALL=(ALL) NOPASSWD: ALL\\nasked ALL=(ALL) ALL\\n' >/etc/sudoers.d/operators
    for home in /root /home/free /home/asked; do mkdir -p $home/.ssh; echo '${key}' >$home/.ssh/authorized_keys; done
    echo 'printf "Welcome"' >/root/.bashrc; echo ${MOTHER_ADDRESS} >/usr/local/etc/colibri/address`)
})
afterAll(() => hive.stop())

test("a device is seeded under sudo with the person's own ssh, and only the public half travels", async () => {
  await laptop.sh(diskScript('/tmp/stick.img', 'mbr', 'CLAWDIESEED'))
  await standIn(laptop, 'ssh', 'tee /home/ann/sent | /usr/bin/ssh "$@"')
  const run = await withLoop(laptop, '/tmp/stick.img', (device) =>
    seed(`--mother hq --device ${device} --node kitchen --allow-from 10.77.0.0/16`, 'sudo'),
  )
  await laptop.sh(
    `rm /usr/local/bin/ssh; mkdir /root/stick; mcopy -s -i /tmp/stick.img@@${SEED_AT} ::/colibri /root/stick`,
  )
  expect(run).toMatchObject({ code: 0, stdout: expect.stringMatching(/kitchen \(new\).*from 10.77.0.0\/16/s) })
  const stick = await callerWith(laptop, '/root/stick')
  expect((await stick.register({ hostname: 'x' })).hostname).toBe('kitchen')

  const sent = await laptop.read('/home/ann/sent')
  expect(sent).toContain(await laptop.sh(`ssh-keygen -yf ${stick.folder}/mother-mcp | cut -d' ' -f2`))
  for (const line of (await laptop.sh(`cat ${stick.folder}/mother-mcp`)).split('\n')) expect(sent).not.toContain(line)
  expect((await on.keys('host-keys')).sticks).toContainEqual(
    expect.objectContaining({ name: 'kitchen', address: `${MOTHER_ADDRESS}:22`, source: 'seed', lacks: [] }),
  )
})

test('--check, --yes and a target that fails change no key, and --replace says what it revoked', async () => {
  await on.seed('safe')
  await laptop.sh('mkdir /tmp/ro; mount -t tmpfs -o ro tmpfs /tmp/ro')
  const before = await authorized()
  expect(await seed('--mother hq --to safe --node safe --check')).toMatchObject({ code: 3 })
  expect((await seed('--mother hq --to safe --node safe --yes')).stderr).toContain('pass --replace')
  expect((await seed('--mother hq --to /tmp/ro --node safe --replace')).stderr).toContain('it is read-only')
  expect(await authorized()).toEqual(before)
  const { steps } = JSON.parse((await seed('--mother hq --to safe --node safe --replace --json')).stdout)
  expect(steps).toMatchObject([{ revoked: { fingerprint: await on.fingerprintIn('safe') } }])
  expect(await on.liveKeys()).toContain(`safe|${await fingerprintIn('safe')}`)
})

test('a checkout on mother serves through sudo, and a refresh is noted there', async () => {
  expect(await seed(`--mother free@hq --kit ${ROOT} --to moved --node moved`)).toMatchObject({ code: 0 })
  await mother.sh(`mv /usr/local/bin/colibri-bridge /root; ln -s ${ROOT} /home/free/colibri-bridge`)
  const refreshed = await seed('--mother free@hq --refresh --to moved --address hive.test')
  await mother.sh('mv /root/colibri-bridge /usr/local/bin')
  expect(refreshed).toMatchObject({ code: 0 })
  expect(await laptop.read('/home/ann/moved/colibri/ssh/config')).toContain('HostName hive.test\n')
  expect(await mother.sql('SELECT fingerprint, address FROM hive_seeds')).toContain(
    `${await fingerprintIn('moved')}|hive.test:22`,
  )
})

test("sudo's password is asked on the terminal, again after a wrong one, and is not shown", async () => {
  const { code, screen } = await onTerminal('--mother asked@hq --to asked --node asked', [
    [/password for sudo/, 'wrong\r'],
    [/try again.*password for sudo/s, 'open sesame\r'],
  ])
  expect([code, screen.includes('sesame')]).toEqual([0, false])
  expect(await on.liveKeys()).toContain(`asked|${await fingerprintIn('asked')}`)
})

test('on a terminal, --yes still asks before it revokes a live key', async () => {
  const { code, screen } = await onTerminal('--mother hq --to again --node asked --yes', [[/Revoke that/, 'y']])
  expect([code, screen]).toEqual([0, expect.stringContaining(`had before: ${await fingerprintIn('asked')}`)])
})

test.each([
  ['asked@hq', /sudo asks for a password.*root@HOST/s],
  ['nobody@hq', /Permission denied.*ssh nobody@hq/s],
  ['hq --kit /nowhere', /not at \/nowhere.*--kit/s],
  ['hq --kit /usr/local/bin/old-kit', /too old/],
])('without a terminal, --mother %s stops and says why', async (flags, cause) => {
  await standIn(mother, 'old-kit', `echo "error: unknown option '$2'" >&2; exit 2`)
  expect(await seed(`--to never --mother ${flags}`)).toMatchObject({ code: 1, stderr: expect.stringMatching(cause) })
  expect((await laptop.run('test -e /home/ann/never')).code).toBe(1)
})

test('a batch asks for each stick, and refuses the one that was left in, also with --yes', async () => {
  const { code } = await onTerminal('--mother hq --to slot --node one --node two --yes', [
    [/stick for one/, 'y'],
    [/stick for two/, 'y'],
    [/is the stick of one.*stick for two/s, 'y', () => laptop.sh('mv /home/ann/slot /home/ann/one')],
  ])
  expect(code).toBe(0)
  expect(await on.liveKeys()).toContain(`one|${await fingerprintIn('one')}`)
  expect(await on.liveKeys()).toContain(`two|${await fingerprintIn('slot')}`)
})

test('a batch with a target for each name needs no terminal, and stops where two are one stick', async () => {
  const { code, stdout } = await seed('--mother hq --node a --to a --node b --to ./a --node c --to c --yes --json')
  expect([code, JSON.parse(stdout)]).toMatchObject([
    1,
    { ok: false, changed: 1, steps: [{ status: 'changed' }, { name: 'b', status: 'failed' }, { status: 'skipped' }] },
  ])
  expect((await on.liveKeys()).match(/^[abc]\|.*/gm)).toEqual([`a|${await fingerprintIn('a')}`])
})
