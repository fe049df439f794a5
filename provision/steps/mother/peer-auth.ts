import { codeOf, messageOf } from '../../../runtime/shared/errors.ts'
import { ACCOUNT, DATABASE } from '../../../runtime/shared/names.ts'
import { commandLine } from '../../../runtime/shared/text.ts'
import { waitUntil } from '../../../runtime/shared/timeout.ts'
import type { Owner } from '../../engine/file-changes.ts'
import { fileChanges } from '../../engine/file-changes.ts'
import { readIfThere, statIfThere, trustedPath, writeWhole } from '../../engine/files.ts'
import { Obstacle } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { PEER_RULE, shadowingLine, withoutPeerRule, withPeerRule } from '../../formats/pg-hba.ts'
import { existingAccount } from '../../host/accounts.ts'
import { backUp, recall, remember } from '../../host/state.ts'
import type { Postgres, ServerInfo } from '../../postgres/admin.ts'
import { connect } from '../../postgres/connect.ts'

const ADDED_RULE = 'added pg_hba rule'
const RELOAD_WAIT_MS = 3000

export function peerAuthStep(postgres: Postgres): Step {
  return {
    id: 'peer-auth',
    title: `pg_hba lets ${ACCOUNT} in by peer, ahead of every other rule`,
    async inspect() {
      const server = await serverWithRealHba(postgres)
      if (!server)
        return { changes: [{ summary: "add our rule to the new cluster's pg_hba", diff: `+${PEER_RULE}`, apply() {} }] }
      await requireSoundHba(postgres)
      const notes = await trustNotes(postgres)
      const prove = (): Promise<void> => proveRule(server)
      const [edit] = await editChanges(postgres, server, withPeerRule, prove)
      if (edit) {
        const shadow = shadowingLine(readIfThere(server.hbaFile)?.toString('latin1') ?? '')
        const summary = `add our rule to ${server.hbaFile}${shadow ? `, ahead of line ${shadow}` : ''}, and reload`
        const apply = (): unknown => {
          remember(ADDED_RULE, server.hbaFile)
          return edit.apply()
        }
        return { changes: [{ ...edit, summary, apply }], notes }
      }
      // A run may have been killed between writing and reloading.
      const fault = await faultOfLiveRule(server, await isEditedSinceLoad(postgres, server))
      const reloadAndProve = (): Promise<void> => reload(postgres).then(prove)
      return { changes: fault ? [{ summary: `reload PostgreSQL: ${fault}`, apply: reloadAndProve }] : [], notes }
    },
    async inspectRemoval() {
      const server = recall(ADDED_RULE) && (await serverWithRealHba(postgres))
      if (!server) return { changes: [] }
      await requireSoundHba(postgres)
      const [edit] = await editChanges(postgres, server, withoutPeerRule, async () => {})
      const apply = async (): Promise<void> => {
        await edit?.apply()
        remember(ADDED_RULE, undefined)
      }
      return { changes: [{ ...edit, summary: `take our rule out of ${server.hbaFile}, and reload`, apply }] }
    },
  }
}

/** Configuration management links pg_hba into place. requireSoundHba() shows that the target is a pg_hba file. */
async function serverWithRealHba(postgres: Postgres): Promise<ServerInfo | undefined> {
  const server = await postgres.server()
  return server && { ...server, hbaFile: trustedPath(server.hbaFile, { rootsLinks: true }) }
}

/** Our rule covers the socket alone. */
async function trustNotes(postgres: Postgres): Promise<string[]> {
  const open = await postgres.rows<{ line: number }>(
    `SELECT line_number AS line FROM pg_hba_file_rules WHERE type <> 'local' AND auth_method = 'trust'
     AND database && ARRAY['all', $1] AND user_name && ARRAY['all', $2, 'postgres']`,
    [DATABASE, ACCOUNT],
    'postgres',
  )
  const lines = open.map(({ line }) => line).join(', ')
  return lines
    ? [
        `pg_hba trusts TCP connections to ${DATABASE} without a password (line ${lines}), so others can read and change the hive`,
      ]
    : []
}

/** A reload of a broken file reports success and keeps the old rules. The next start then fails. */
export async function hbaError(postgres: Postgres): Promise<Obstacle | undefined> {
  const server = await postgres.server()
  const [broken] = await postgres.rows<{ file: string | null; line: number; error: string | null }>(
    "SELECT to_jsonb(rule) ->> 'file_name' AS file, line_number AS line, error FROM pg_hba_file_rules AS rule WHERE type IS NULL",
    [],
    'postgres',
  )
  if (!broken || !server) return undefined
  const file = broken.file ?? server.hbaFile
  const hasMark = broken.error?.includes('\ufeff')
  // What PostgreSQL quotes, or puts after a colon, is the line's own text, which may be a password.
  const cause = hasMark ? 'it starts with a byte-order mark' : broken.error?.replace(/: .*| ?".*"/gs, '')
  const edit = `${broken.line}s/^${hasMark ? '.../' : '/#'}/`
  return new Obstacle(
    `PostgreSQL cannot read line ${broken.line} of ${file}, and would not start again: ${cause ?? 'no reason given'}`,
    {
      advice: hasMark ? 'To remove the mark:' : 'Fix that line in an editor, or turn it into a comment:',
      command: commandLine('env', 'LC_ALL=C', 'sed', '-i.bak', edit, trustedPath(file, { rootsLinks: true })),
    },
  )
}

async function requireSoundHba(postgres: Postgres): Promise<void> {
  const error = await hbaError(postgres)
  if (error) throw error
}

/** The server checks the new file before the reload, and `prove` after it. If either fails, the old file is back. */
async function editChanges(
  postgres: Postgres,
  { hbaFile: path }: ServerInfo,
  edit: (text: string) => string,
  prove: () => Promise<void>,
): Promise<Change[]> {
  const old = readIfThere(path)
  const permissions = statIfThere(path)
  if (!old || !permissions)
    throw new Obstacle(`PostgreSQL names ${path}, which is not on this host`, {
      advice: 'Unset PGHOST, or point it here.',
    })
  const content = Buffer.from(edit(old.toString('latin1')), 'latin1')
  const writes = await fileChanges({ path, content, mode: permissions.mode, accepts: () => true, backUp })
  return writes.map((write) => ({
    ...write,
    async apply() {
      await write.apply()
      try {
        await requireSoundHba(postgres)
        await reload(postgres)
        await prove()
      } catch (error) {
        writeWhole(path, old, permissions)
        await reload(postgres)
        throw new Error(`${messageOf(error)}. The old ${path} is back`)
      }
    },
  }))
}

async function reload(postgres: Postgres): Promise<void> {
  await postgres.rows('SELECT pg_reload_conf()', [], 'postgres')
}

async function isEditedSinceLoad(postgres: Postgres, { hbaFile }: ServerInfo): Promise<boolean> {
  const [row] = await postgres.rows<{ loaded: Date }>('SELECT pg_conf_load_time() AS loaded', [], 'postgres')
  return !row || (statIfThere(hbaFile)?.ctimeMs ?? 0) > row.loaded.getTime()
}

/** The reload is a signal, so it takes effect a moment later. */
async function proveRule(server: ServerInfo): Promise<void> {
  let fault: string | undefined
  const isLive = async (): Promise<boolean> => {
    fault = await faultOfLiveRule(server, true)
    return !fault
  }
  if (!(await waitUntil(RELOAD_WAIT_MS, isLive))) throw new Error(`after the reload, ${fault ?? 'PostgreSQL hangs'}`)
}

/** A login from another account leaves an error in the server's log, so it is tried only where the rules may have changed. */
async function faultOfLiveRule(server: ServerInfo, tryOtherAccount: boolean): Promise<string | undefined> {
  const refusal = await refusalOf(server, await existingAccount(ACCOUNT))
  if (refusal) return `${ACCOUNT} cannot connect: ${refusal}`
  return tryOtherAccount && !(await refusalOf(server)) ? `any local user can connect as ${ACCOUNT}` : undefined
}

async function refusalOf({ socketDir, port }: ServerInfo, peer?: Owner): Promise<string | undefined> {
  try {
    await (await connect({ host: socketDir, port, database: DATABASE, user: ACCOUNT, peer, noPassword: true })).end()
  } catch (error) {
    // No free slot, no privilege and no database are all found after pg_hba has let the caller in.
    if (!['53300', '42501', '3D000'].includes(codeOf(error) ?? '')) return messageOf(error)
  }
  return undefined
}
