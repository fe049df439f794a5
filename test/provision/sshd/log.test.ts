import { expect, test } from 'vitest'
import { parseSshdLog } from '../../../provision/sshd/log.ts'

const DROP = 'drop connection #0 from [10.0.0.5]:55792 on [10.0.0.1]:22 penalty: failed authentication'
const LOGIN = 'Accepted publickey for colibri from 10.0.0.5 port 55744 ssh2: ED25519 SHA256:abc'
const now = new Date('2027-01-01T00:00:10')

test.each([
  ['rsyslog', '2026-12-31T23:59:58.000000+00:00', Date.parse('2026-12-31T23:59:58Z')],
  ['the journal', '2027-01-01T00:59:58+0100', Date.parse('2026-12-31T23:59:58Z')],
  ['classic syslog, over the new year', 'Dec 31 23:59:58', Date.parse('2026-12-31T23:59:58')],
  ['classic syslog, with a short day', 'Jan  1 00:00:01', Date.parse('2027-01-01T00:00:01')],
])('a penalty has its time in %s', (_, stamp, time) => {
  const log = parseSshdLog(`${stamp} mother sshd[25]: ${DROP}\n`, now)
  expect([...log.penalties]).toEqual([['10.0.0.5', { time, isOver: false }]])
})

test('a later login from the address shows that its penalty is over', () => {
  const log = parseSshdLog(`Jan  1 00:00:01 m sshd[1]: ${DROP}\nJan  1 00:00:02 m sshd-session[2]: ${LOGIN}\n`, now)
  expect(log.penalties.get('10.0.0.5').isOver).toBe(true)
  expect([...log.logins.get('10.0.0.5')]).toEqual(['SHA256:abc'])
})

test("a caller's user name cannot pass for a message of sshd", () => {
  const log = parseSshdLog(`Jan  1 00:00:01 m sshd[1]: Invalid user sshd[1]: ${LOGIN} from 192.0.2.1\n`, now)
  expect(log.logins.size).toBe(0)
})
