import { EXIT, JSON_FLAG, runCommand, YES_FLAG } from '../../provision/cli/command.ts'
import { requireRoot } from '../../provision/host/accounts.ts'
import { examine, isHealthy } from './examine.ts'
import { explain } from './explain.ts'
import { mend } from './mend.ts'
import { printReport } from './report.ts'
import { checksFor, chooseRole } from './role.ts'

await runCommand({
  name: 'doctor',
  summary: 'Find what keeps nodes from registering, and say how to mend it. Without --fix it changes nothing.',
  flags: {
    json: JSON_FLAG,
    fix: { help: 'show the changes that would mend this host, ask, make them, and check again' },
    yes: YES_FLAG,
    role: { value: 'mother|node', help: 'what this host is meant to be (default: what is installed on it)' },
    explain: { value: 'TEXT', help: 'run only the checks that can cause this error text' },
  },
  emptyResult: { checks: [] },
  async run(flags) {
    const role = chooseRole(flags.role)
    if (flags.fix) requireRoot('--fix')
    // su keeps the working folder, which the new user may be unable to enter again.
    process.chdir('/')
    const checks = await checksFor(role)
    const explanation = flags.explain === undefined ? undefined : explain(flags.explain, role, checks)
    const look = (): ReturnType<typeof examine> => examine(checks, explanation?.suspects)
    const outcome = flags.fix ? await mend(look, flags.yes) : { results: await look() }
    printReport({ role, explanation, ...outcome }, flags.json)
    return isHealthy(outcome.results) ? EXIT.ok : EXIT.failed
  },
})

// A check that was given up on may still hold a socket or a timer.
await Promise.all([process.stdout, process.stderr].map((stream) => new Promise((done) => stream.write('', done))))
process.exit()
