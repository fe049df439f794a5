import { type ChildProcessWithoutNullStreams, spawn } from 'node:child_process'
import { setTimeout as sleep } from 'node:timers/promises'
import { ReadBuffer, serializeMessage } from '@modelcontextprotocol/sdk/shared/stdio.js'
import type { Transport } from '@modelcontextprotocol/sdk/shared/transport.js'
import type { JSONRPCMessage } from '@modelcontextprotocol/sdk/types.js'
import { messageOf } from '../shared/errors.ts'
import type { ServerEntry } from './registry.ts'

const INHERITED_VARIABLES = ['HOME', 'LOGNAME', 'PATH', 'USER']
const STDERR_KEPT = 2000
const GRACE_MS = 500

/** MCP to a child process. Unlike the SDK's own, it tells why the child ended, and ends a stuck child's children too. */
export class ChildTransport implements Transport {
  onclose?: () => void
  onmessage?: (message: JSONRPCMessage) => void
  /** How the child ended, once it has. */
  ending: string | undefined
  /** The last of what it wrote there. */
  stderr = ''
  private readonly child: ChildProcessWithoutNullStreams
  private readonly ended: Promise<void>

  constructor({ command, args, env }: ServerEntry) {
    const inherited = Object.fromEntries(INHERITED_VARIABLES.map((name) => [name, process.env[name]]))
    this.child = spawn(command, args ?? [], { env: { ...inherited, ...env }, detached: true })
    const kill = (): void => this.signal('SIGKILL')
    process.setMaxListeners(0).on('exit', kill)
    this.ended = new Promise<string>((resolve) => {
      this.child.on('error', (error) => resolve(`could not start: ${error.message}`))
      this.child.on('exit', (code, signal) => {
        const done = (): void => resolve(signal ? `was ended by ${signal}` : `exited with code ${code}`)
        // Its last output may be under way, but a child of its own may hold the pipes open for ever.
        this.child.on('close', done)
        setTimeout(done, GRACE_MS).unref()
      })
    }).then((ending) => {
      this.ending ??= ending
      process.off('exit', kill)
      this.onclose?.()
    })
    this.child.stdin.on('error', () => {})
    this.child.stderr.setEncoding('utf8').on('data', (text: string) => {
      this.stderr = (this.stderr + text).slice(-STDERR_KEPT)
    })
  }

  async start(): Promise<void> {
    const buffer = new ReadBuffer()
    this.child.stdout.on('data', (chunk: Buffer) => {
      try {
        buffer.append(chunk)
      } catch (error) {
        this.ending ??= `was stopped: ${messageOf(error)}`
        this.signal('SIGKILL')
      }
      for (;;) {
        try {
          const message = buffer.readMessage()
          if (!message) return
          this.onmessage?.(message)
        } catch {
          // Servers do print banners and logs on stdout.
        }
      }
    })
  }

  async send(message: JSONRPCMessage): Promise<void> {
    this.child.stdin.write(serializeMessage(message))
  }

  async close(): Promise<void> {
    this.child.stdin.end()
    for (const signal of ['SIGTERM', 'SIGKILL'] as const) {
      await Promise.race([this.ended, sleep(GRACE_MS)])
      this.signal(signal)
    }
  }

  private signal(signal: NodeJS.Signals): void {
    const { pid, exitCode, signalCode } = this.child
    if (pid && exitCode === null && signalCode === null) process.kill(-pid, signal)
  }
}
