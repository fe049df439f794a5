// What the doctor's tests share.
import { afterAll, beforeEach, expect, onTestFailed, test } from 'vitest'

/** Gives the JSON document, with `code`, `output`, `check(id)` and `having(status)` added. */
export async function doctor(host, flags = '', prefix = '') {
  const { code, stdout, stderr } = await host.run(`${prefix} colibri-bridge doctor --json ${flags}`)
  const report = JSON.parse(stdout)
  return {
    ...report,
    code,
    output: stdout + stderr,
    check: (id) => report.checks.find((check) => check.id === id),
    having: (status) => report.checks.filter((check) => check.status === status).map(({ id }) => id),
  }
}

/** The stand-in for Tailscale: a program that prints its documented JSON. */
export const installTailscale = (state = 'Running', { runSsh = false, peers = [] } = {}) => `
  mkdir -p /etc/tailscale && echo ${state} >/etc/tailscale/state && echo ${runSsh} >/etc/tailscale/ssh
  cat >/usr/local/bin/tailscale <<'END'
#!/bin/sh
case "$*" in
  'status --json') echo '{"BackendState": "'$(cat /etc/tailscale/state)'", "Self": null, "Peer": ${JSON.stringify(peers.length ? { ...peers } : null)}}' ;;
  'debug prefs') echo '{"RunSSH": '$(cat /etc/tailscale/ssh)', "Config": {"PrivateNodeKey": "privkey:hunter2"}}' ;;
  up) echo Running >/etc/tailscale/state ;;
  'set --ssh=false') echo false >/etc/tailscale/ssh ;;
  *) exit 2 ;;
esac
END
  chmod +x /usr/local/bin/tailscale`
export const REMOVE_TAILSCALE = 'rm /usr/local/bin/tailscale'

/** Every secret that a test plants holds this word. The other two are how keys look. */
export const SECRETS = /hunter2|AAAA[\w+/]{30}|PRIVATE KEY/

/**
 * One test for each fault, all on one host, which is replaced when a test fails. `start` gives
 * `{ host, register, stop }`. A fault has:
 *
 *   make    a script, or a function of what `start` gave
 *   fails   the one check that must fail
 *   says    what its summary, evidence or planned changes must mention
 *   works   that a registration gets through all the same
 *   paste   that the fix is the printed command, and --fix must leave it alone; or a function that fixes it
 *   empties that the hive's data is gone, which --fix cannot bring back, and the doctor then says so
 *   undo    clears away what the fix leaves
 */
export function faultMatrix(start, faults) {
  let hive = null
  beforeEach(async () => {
    hive ??= await start()
    onTestFailed(async () => {
      await hive.stop()
      hive = null
    })
  })
  afterAll(() => hive?.stop())
  const act = (action, ...more) => (typeof action === 'function' ? action(hive, ...more) : hive.host.sh(action ?? ':'))

  for (const [name, { make, fails, says, works = false, paste, empties, undo }] of Object.entries(faults)) {
    test(`${fails}: ${name}`, async () => {
      await act(make)
      if (works !== null) expect(await hive.register(), 'a registration, before the fix').toBe(works)

      const run = await doctor(hive.host, '--fix --yes')
      expect(run.failedBefore, run.output).toEqual([fails])
      expect(run.output).toMatch(says)
      expect(run.output).not.toMatch(SECRETS)
      if (paste) {
        expect(run).toMatchObject({ code: 1, ok: false, rootCause: fails, fixed: [] })
        for (const id of run.having('skip')) expect(run.check(id).blockedBy, id).toBe(fails)
        await act(paste === true ? run.check(fails).fix : paste, run.check(fails).fix)
        // Where registration never stopped, only the doctor can tell that the fault is gone.
        if (works !== false) expect((await doctor(hive.host)).having('fail')).toEqual([])
      } else if (empties) {
        expect(run, run.output).toMatchObject({ code: 1, rootCause: 'hive-data', errors: [] })
        expect(run.having('fail')).toEqual(['hive-data'])
      } else {
        expect(run, run.output).toMatchObject({ code: 0, ok: true, errors: [] })
        // An earlier fault may have dropped the database.
        expect(run.having('warn').filter((id) => !['max-startups', 'hive-data'].includes(id))).toEqual([])
      }
      expect(await hive.register(), 'a registration, after the fix').toBe(true)
      await act(undo)
    })
  }
}
