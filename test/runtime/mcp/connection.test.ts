import { expect, onTestFinished, test, vi } from 'vitest'
import { Connection } from '../../../runtime/mcp/connection.ts'

const connect = (script) => new Connection({ command: 'sh', args: ['-c', script] }, 'test')

/** As for a server that has become root's through sudo. */
function refuseSignals() {
  const kill = vi.spyOn(process, 'kill').mockImplementation(() => {
    throw Object.assign(new Error('kill EPERM'), { code: 'EPERM' })
  })
  onTestFinished(() => kill.mockRestore())
  return kill
}

test.each([
  ['exit 255', { code: 255 }, 'the server exited with code 255'],
  ['kill -TERM $$', { signal: 'SIGTERM' }, 'the server was ended by SIGTERM'],
])('after %j, the ending is a field', async (script, ending, message) => {
  const connection = connect(script)
  await expect(connection.listTools()).rejects.toThrow(message)
  expect(connection.ending).toEqual(ending)
})

test('closing a server that cannot be signalled does not throw', async () => {
  const kill = refuseSignals()
  await connect('exec sleep 5').close()
  expect(kill.mock.calls.map(([, signal]) => signal)).toEqual(['SIGTERM', 'SIGKILL'])
})

test('a server that floods and cannot be signalled fails its call, and the host goes on', async () => {
  const kill = refuseSignals()
  await expect(connect('head -c 11000000 /dev/zero; sleep 1').listTools()).rejects.toThrow('the server was stopped')
  expect(kill).toHaveBeenCalled()
})
