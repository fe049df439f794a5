import { execFileSync } from 'node:child_process'
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { createServer } from 'node:net'
import { beforeAll, describe, expect, test } from 'vitest'
import { addUser, connectAs, fingerprint, freePort, listen, startGateway, startSshd, until } from './rig.ts'

let sshd = null
let gateway = null
let user = null
let session = null

beforeAll(async () => {
  sshd = await startSshd()
  user = addUser('ann')
  gateway = await startGateway()
  session = await connectAs(gateway, user, sshd)
})

const isAlive = (pid) => existsSync(`/proc/${Number(pid)}`)
const pidIn = (name) =>
  until(() => existsSync(`${user.home}/${name}`) && Number(readFileSync(`${user.home}/${name}`, 'utf8')))

test('the result comes as text and as structured content, with one audit line that lacks the command', async () => {
  const result = await session.call({ command: 'echo out; echo secret-word >&2; exit 3', ...session.target })
  const expected = { ok: true, exit_code: 3, stdout: 'out\n', stderr: 'secret-word\n' }
  expect(result).toEqual({
    content: [{ type: 'text', text: JSON.stringify(expected) }],
    structuredContent: expected,
    isError: false,
  })
  await until(() => gateway.events('ssh_exec').length > 0)
  expect(gateway.events('ssh_exec')).toMatchObject([
    {
      key_fingerprint: fingerprint(user.key.publicKey),
      target: `ann@127.0.0.1:${sshd.port}`,
      outcome: 'ok',
      exit_code: 3,
      duration_ms: expect.any(Number),
    },
  ])
  expect(gateway.lines.join()).not.toContain('secret-word')
})

test('SSH_MCP_AUDIT_COMMANDS adds the command to the audit line, and never stdin', async () => {
  const auditing = await startGateway({ SSH_MCP_AUDIT_COMMANDS: 'true', LOG_LEVEL: 'debug' })
  const { run } = await connectAs(auditing, user, sshd)
  await run('cat\n# next line', { stdin: 'secret-word' })
  await run('refused', { port: await freePort(), stdin: 'secret-word' })
  await until(() => auditing.events('ssh_exec').length === 2)
  expect(auditing.events('ssh_exec').map(({ command }) => command)).toEqual(['cat\n# next line', 'refused'])
  expect(auditing.lines.join()).not.toContain('secret-word')
})

test('stdin answers sudo -S', async () => {
  execFileSync('sh', ['-c', "pwconv && echo ann:word | chpasswd && echo 'ann ALL=(ALL) ALL' >/etc/sudoers.d/ann"])
  expect(await session.run('sudo -S -p "" whoami', { stdin: 'word\n' })).toMatchObject({
    exit_code: 0,
    stdout: 'root\n',
  })
})

test.each([
  ['cat', { exit_code: 0, stdout: '', stderr: '' }],
  ['echo warning >&2', { exit_code: 0, stdout: '', stderr: 'warning\n' }],
  ['echo before; kill -9 $$', { exit_code: null, signal: 'SIGKILL', stdout: 'before\n', stderr: '' }],
])('%s', async (command, expected) => {
  expect(await session.run(command)).toEqual({ ok: true, ...expected })
})

test('the shell gets the command exactly as it was given, also at the longest', async () => {
  const command = ` cat /proc/$$/cmdline; : 'é"' \\\n #`.padEnd(131_070, 'x')
  expect((await session.run(command)).stdout).toBe(`sh\0-c\0${command}\0`)
})

test('long output keeps its start and its end, on both streams', async () => {
  const result = await session.run('echo first; yes € | head -c 20000000; echo last; seq 300000 >&2')
  expect(result).toMatchObject({ ok: true, truncated: true, stdout_bytes: 20_000_011, stderr_bytes: 1_988_895 })
  expect(result.stdout.replace(/(€\n?)+/g, '€')).toMatch(/^first\n€\n?\[output truncated: \d+ bytes cut\]\n\n?€last\n$/)
  expect(Buffer.byteLength(result.stdout)).toBeLessThanOrEqual(1024 * 1024)
  expect([result.stderr.slice(0, 4), result.stderr.slice(-7)]).toEqual(['1\n2\n', '300000\n'])
})

test.each([
  [{ command: ' ' }, 'execution_failed', /command is blank/],
  [{ command: 'a\0b' }, 'execution_failed', /NUL/],
  [{ command: 'x'.repeat(131_072) }, 'execution_failed', /over 131071 bytes/],
  [{ timeout_seconds: 0 }, 'execution_failed', /timeout_seconds must be/],
  [{ timeout_seconds: 1e10 }, 'execution_failed', /timeout_seconds must be/],
  [{ stdin: 7 }, 'execution_failed', /stdin must be text/],
  [{ stdin: '\ud83d' }, 'execution_failed', /surrogate/],
  [{ jump: 'a b' }, 'connection_failed', /jump must be/],
  [{ cwd: '/tmp' }, 'execution_failed', /cwd/],
  [{ port: 'ssh' }, 'connection_failed', /port must be/],
  [{ host: 'ann@localhost' }, 'connection_failed', /host must be/],
  [{ username: 'ann\nroot' }, 'connection_failed', /username must be/],
])('bad arguments, case %#, are named and set isError', async (args, code, message) => {
  const result = await session.call({ command: 'true', ...session.target, ...args })
  expect(result).toMatchObject({
    isError: true,
    structuredContent: { ok: false, error: { code, message: expect.stringMatching(message) } },
  })
})

test('numbers as text, null for a default, and an IPv6 address in brackets are understood', async () => {
  const result = await session.run('echo $SSH_CONNECTION', {
    host: '[::1]',
    port: `${sshd.port}`,
    timeout_seconds: null,
  })
  expect(result.stdout).toMatch(/^::1 /)
})

describe.concurrent('what does not end by itself', () => {
  test('a timeout gives the output so far, and ends the process', async () => {
    const result = await session.run('sleep 30 & echo $!; wait', { timeout_seconds: 2 })
    expect(result).toMatchObject({ ok: false, error: { code: 'timeout' }, signal: 'SIGTERM', may_still_run: false })
    expect(result.stdout).toMatch(/^\d+\n$/)
    await until(() => !isAlive(result.stdout))
  })

  test('a process that ignores SIGTERM is killed', async () => {
    const result = await session.run('trap "" TERM; sleep 30', { timeout_seconds: 2 })
    expect(result).toMatchObject({ error: { code: 'timeout' }, signal: 'SIGKILL', may_still_run: false })
  })

  test('where sshd ignores signals, the result says that the process may still run', async () => {
    const forced = addUser('forced')
    writeFileSync(forced.authorizedKeys, `command="echo $$; exec sleep 60" ${forced.key.publicKey}`)
    const result = await (await connectAs(gateway, forced, sshd)).run('true', { timeout_seconds: 2 })
    expect(result).toMatchObject({
      error: { code: 'timeout', message: expect.stringContaining('may still be running') },
      may_still_run: true,
    })
    expect(isAlive(result.stdout)).toBe(true)
  })

  test('a background process that holds the output open is reported', async () => {
    const { error, ...rest } = await session.run('sleep 60 &', { timeout_seconds: 2 })
    expect(error.message).toContain('holds its output open')
    expect(rest).toMatchObject({ exit_code: 0, may_still_run: true })
  })

  test('a long command sends progress, and a cancellation ends it', async () => {
    const cancel = new AbortController()
    const progress = []
    const options = { signal: cancel.signal, onprogress: (note) => progress.push(note.progress) }
    const pending = session.run('echo $$ >cancelled; exec sleep 100', { timeout_seconds: 100 }, options)
    const pid = await pidIn('cancelled')
    await until(() => progress.length >= 2)
    cancel.abort('enough')
    await expect(pending).rejects.toThrow('enough')
    await until(() => !isAlive(pid) && gateway.events('ssh_exec').some(({ outcome }) => outcome === 'cancelled'))
    expect(progress[1]).toBeGreaterThan(progress[0])
  })

  test('a host that says nothing times out', async () => {
    const result = await session.run('true', { port: await listen(createServer()), timeout_seconds: 0.3 })
    expect(result.error).toEqual({ code: 'timeout', message: expect.stringContaining('nothing was run') })
  })

  test('a closed port, a host that hangs up and one that is not SSH give connection_failed', async () => {
    const servers = [
      (socket) => socket.destroy(),
      (socket) => socket.on('error', () => {}).end('SSH-2.0-x\r\nnonsense, not a packet'),
    ]
    for (const port of [
      await freePort(),
      ...(await Promise.all(servers.map((serve) => listen(createServer(serve))))),
    ]) {
      expect((await session.run('true', { port })).error.code).toBe('connection_failed')
    }
  })

  test('a connection that is lost under a command fails the call', async () => {
    const result = await session.run('echo partial; sleep 0.3; kill -9 $PPID')
    expect(result).toMatchObject({ ok: false, error: { code: 'execution_failed' }, may_still_run: true })
  })
})

test('no connection outlives its call', async () => {
  await until(
    () => readFileSync(`/proc/net/tcp`, 'utf8').match(new RegExp(`:${sshd.port.toString(16)} 01 `, 'i')) === null,
  )
  expect(readdirSync(`/proc/${gateway.child.pid}/fd`).length).toBeLessThan(50)
})

describe('reuse', () => {
  const clientPort = async ({ run }, more = {}) => {
    const { stdout } = await run('echo $SSH_CLIENT', more)
    return /^\S+ (\d+)/.exec(stdout)[1]
  }

  test('is off by default', async () => {
    expect(await clientPort(session)).not.toBe(await clientPort(session))
  })

  test('holds for one session, key, passphrase and target, and for no dead or timed-out connection', async () => {
    const reusing = await startGateway({ SSH_MCP_REUSE_SECONDS: '600' })
    const own = await connectAs(reusing, user, sshd)
    const first = await clientPort(own)
    expect(await clientPort(own)).toBe(first)
    expect(await clientPort(await connectAs(reusing, user, sshd))).not.toBe(first)
    expect(await clientPort(own, { host: 'localhost' })).not.toBe(first)

    const other = addUser('bob')
    expect((await own.run('true', { username: 'bob' })).error.code).toBe('connection_failed')
    own.headers['x-ssh-private-key'] = other.key.header
    expect((await own.run('true')).error.code).toBe('connection_failed')
    Object.assign(own.headers, { 'x-ssh-private-key': user.key.header, 'x-ssh-key-passphrase': 'other' })
    expect(await clientPort(own)).not.toBe(first)
    delete own.headers['x-ssh-key-passphrase']
    expect(await clientPort(own)).toBe(first)

    expect((await own.run('sleep 30', { timeout_seconds: 0.2 })).error.code).toBe('timeout')
    const second = await clientPort(own)
    expect(second).not.toBe(first)
    process.kill(Number((await own.run('echo $PPID')).stdout), 'SIGKILL')
    const third = await clientPort(own)
    expect(third).not.toBe(second)

    writeFileSync(reusing.store, '{}')
    expect(await clientPort(own)).not.toBe(third)
    const server = (await own.run('echo $PPID')).stdout
    await own.transport.terminateSession()
    await until(() => !isAlive(server))
  })

  test('ends at its time however busy the connection is, so a removed key stops working', async () => {
    const leaver = addUser('leaver')
    const own = await connectAs(await startGateway({ SSH_MCP_REUSE_SECONDS: '1' }), leaver, sshd)
    expect((await own.run('true')).ok).toBe(true)
    writeFileSync(leaver.authorizedKeys, '')
    expect(await until(async () => (await own.run('sleep 0.1')).error?.code)).toBe('connection_failed')
  })
})

describe.concurrent('SIGTERM', () => {
  test('lets a running call finish, and takes no new one', async () => {
    const stopping = await startGateway()
    const own = await connectAs(stopping, user, sshd)
    const pending = own.run('echo $$ >draining; until [ -e go ]; do sleep 0.1; done; seq 100000')
    await pidIn('draining')
    stopping.child.kill('SIGTERM')
    await until(async () => (await fetch(new URL('/readyz', stopping.url))).status === 503)
    expect((await own.run('true')).error.message).toContain('shutting down')
    writeFileSync(`${user.home}/go`, '')
    expect((await pending).stdout).toHaveLength(588_895)
    expect(await stopping.exited).toEqual([0, null])
  })

  test('stops a call that outlasts the time for a shutdown, and tells its caller', async () => {
    const stopping = await startGateway({ SSH_MCP_SHUTDOWN_SECONDS: '0' })
    const pending = (await connectAs(stopping, user, sshd)).run('echo $$ >late; exec sleep 30')
    const pid = await pidIn('late')
    stopping.child.kill('SIGTERM')
    expect((await pending).error.message).toContain('shut down before the command finished')
    expect(await stopping.exited).toEqual([0, null])
    await until(() => !isAlive(pid))
  })
})
