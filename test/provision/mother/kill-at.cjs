// Preloaded into a provisioning run. It counts the moments just after the run has changed something, and sends the
// process SIGKILL at moment number KILL_AT. Without that variable, it prints how many there were.
const fs = require('node:fs')
const { ChildProcess } = require('node:child_process')
const { Socket } = require('node:net')

let moments = 0
function countAfter(owner, name, changes = () => true) {
  const original = owner[name]
  owner[name] = function (...args) {
    const result = original.apply(this, args)
    if (changes(...args) && ++moments === Number(process.env.KILL_AT)) process.kill(process.pid, 'SIGKILL')
    return result
  }
}

for (const name of ['mkdirSync', 'writeFileSync', 'renameSync', 'unlinkSync']) countAfter(fs, name)
countAfter(fs, 'openSync', (_, flags) => flags === 'wx')
countAfter(ChildProcess.prototype, 'spawn', ({ args }) => /useradd|usermod|make-cache/.test(args.join(' ')))
countAfter(Socket.prototype, 'write', (data) => /CREATE [A-Z]|ALTER |GRANT |INSERT |COMMIT|pg_reload_conf/.test(data))
require('node:module').syncBuiltinESMExports()
process.on('exit', () => console.error(moments))
