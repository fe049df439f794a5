import type { ElicitRequestFormParams, ElicitResult } from '@modelcontextprotocol/sdk/types.js'
import { printable } from '../../shared/text.ts'
import { Failure } from '../failure.ts'
import type { Target } from '../target.ts'
import { type Arguments, readAnswer, type Where } from './arguments.ts'

/** Shows a form to the person behind the call. */
export type Ask = (form: ElicitRequestFormParams) => Promise<ElicitResult>

const FIELDS = {
  host: { type: 'string', title: 'Host', description: 'Host name or IP address' },
  username: { type: 'string', title: 'User name', description: 'The account to log in to' },
} as const
const SHOWN_COMMAND_LENGTH = 500

/** Asks once for all that is missing. `ask` is undefined for a client that shows no forms. */
export async function completeTarget({ command, where }: Arguments, ask: Ask | undefined): Promise<Target> {
  let { host, port, username } = where
  let why = 'this client cannot ask the user'
  if (ask && !(host && username)) {
    const reply = await ask(formFor(command, where)).catch(() => undefined)
    if (reply?.action === 'accept') {
      const answer = readAnswer(reply.content)
      host ??= answer.host
      username ??= answer.username
      port = answer.port ?? port
      why = 'the user left it blank'
    } else why = reply ? `the user chose to ${reply.action} the form` : 'the form got no answer'
  }
  if (host && username) return { host, port, username }
  const missing = missingFrom({ host, port, username }).join(' and ')
  throw new Failure(
    host ? 'missing_username' : 'missing_host',
    `Nothing was run: the call needs ${missing}, and ${why}.`,
  )
}

function missingFrom(where: Where): (keyof typeof FIELDS)[] {
  return (['host', 'username'] as const).filter((field) => !where[field])
}

function formFor(command: string, where: Arguments['where']): ElicitRequestFormParams {
  const required = missingFrom(where)
  const known = `${where.host ? ` on ${where.host}` : ''}${where.username ? ` as ${printable(where.username)}` : ''}`
  const shown = printable(command.slice(0, SHOWN_COMMAND_LENGTH)) + (command.length > SHOWN_COMMAND_LENGTH ? '…' : '')
  return {
    mode: 'form',
    message: `Fill in the SSH login to run this command${known}: ${shown}`,
    requestedSchema: {
      type: 'object',
      properties: {
        ...Object.fromEntries(required.map((field) => [field, FIELDS[field]])),
        port: { type: 'integer', title: 'Port', minimum: 1, maximum: 65_535, default: where.port },
      },
      required,
    },
  }
}
