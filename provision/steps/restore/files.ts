// The registry, the address and sshd's host keys of a backup.

import { existsSync, readFileSync, statSync } from 'node:fs'
import { basename, dirname, isAbsolute, join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import { allowedByBoth } from '../../../runtime/bridge/gate.ts'
import { type Access, type Registry, readRegistry, registryText } from '../../../runtime/mcp/registry.ts'
import { ACCOUNT, CONFIG_DIR, REGISTER_TOOL, REGISTRY } from '../../../runtime/shared/names.ts'
import { waitUntil } from '../../../runtime/shared/timeout.ts'
import type { Backup, Manifest } from '../../backup/contents.ts'
import { fileChanges, ROOT } from '../../engine/file-changes.ts'
import { statIfThere, writeWhole } from '../../engine/files.ts'
import { NotYet } from '../../engine/obstacle.ts'
import type { Change, Step } from '../../engine/step.ts'
import { fingerprintOf, keyText } from '../../formats/public-key.ts'
import { accountNamed } from '../../host/accounts.ts'
import { run } from '../../host/shell.ts'
import { BACKUP_DIR, backUp } from '../../host/state.ts'
import { system } from '../../host/system.ts'
import { ADDRESS_FILE, leadsHere, parseAddress } from '../../seed/address.ts'
import { retiredHostKeys } from '../../seed/told.ts'
import { thenReload } from '../../sshd/advice.ts'
import { sshdConfigFile } from '../../sshd/config.ts'
import { hostKeyFiles, localEndpoint, localSshdSettings } from '../../sshd/settings.ts'
import { commandsIn, configFolderChanges } from '../shared/registry.ts'

const RELOAD_MS = 300
const RELOAD_WAIT_MS = 5000

export function restoredConfigStep({ manifest, configFiles }: Backup): Step {
  return {
    id: 'restore-config',
    title: `the registry is that of the backup, and new seeds lead to ${manifest.address}`,
    async inspect() {
      const registry = soundRegistry(configFiles.find(({ name }) => name === basename(REGISTRY))?.unpacked)
      const narrower = await narrowerAccess(registry, manifest)
      const files = configFiles.map(({ name, unpacked, mode }) => ({
        path: join(CONFIG_DIR, name),
        content:
          name === basename(REGISTRY) && narrower
            ? registryText({ servers: {}, ...registry, access: narrower })
            : readFileSync(unpacked),
        mode,
        ...(mode === 0o640 && { group: accountNamed(ACCOUNT) }),
      }))
      // Without that file, the address came from the old host's name, or from Tailscale.
      if (!files.some(({ path }) => path === ADDRESS_FILE))
        files.push({ path: ADDRESS_FILE, content: `${manifest.address}\n`, mode: 0o644 })
      const writes = await Promise.all(files.map((file) => fileChanges({ ...file, noDiff: true, backUp })))
      const { host, port = 22 } = parseAddress(manifest.address)
      const notes = [
        ...((await leadsHere({ host, port })) === false
          ? [`sticks call ${manifest.address}. See that it leads to this host's sshd.`]
          : []),
        ...(narrower ? ['tools that "access" in the registry has closed since the backup stay closed'] : []),
        ...missingPrograms(registry).map(
          (path) => `the registry runs ${path}, which this host lacks. A backup holds no programs.`,
        ),
      ]
      return { changes: [...(await configFolderChanges()), ...writes.flat()], notes }
    },
  }
}

/** A later step tells of a damaged one. */
function soundRegistry(path: string | undefined): Registry | undefined {
  try {
    return path ? readRegistry(path) : undefined
  } catch {
    return undefined
  }
}

/** So that no tool opens again that this mother has closed since. Undefined where the backup's rules hold as they are. */
async function narrowerAccess(saved: Registry | undefined, manifest: Manifest): Promise<Access | undefined> {
  const isNewer = Number(statIfThere(REGISTRY)?.mtimeMs ?? 0) > Date.parse(manifest.created_at)
  const own = isNewer && (await isMotherOf(manifest)) && soundRegistry(REGISTRY)
  if (!saved || !own) return undefined
  const both = allowedByBoth(saved.access ?? {}, own.access ?? {})
  return isDeepStrictEqual(both, saved.access ?? {}) ? undefined : both
}

async function isMotherOf({ host_keys: saved }: Manifest): Promise<boolean> {
  const own = [...retiredHostKeys(), ...((await ownHostKeys()) ?? []).map(({ key }) => fingerprintOf(key))]
  return saved.some(({ fingerprint }) => own.includes(fingerprint))
}

/** Undefined where sshd is yet to be installed. */
function ownHostKeys(): Promise<Awaited<ReturnType<typeof hostKeyFiles>> | undefined> {
  return hostKeyFiles().catch((error) => (error instanceof NotYet ? undefined : Promise.reject(error)))
}

function missingPrograms(registry: Registry | undefined): string[] {
  return commandsIn(registry).filter((path) => isAbsolute(path) && path !== REGISTER_TOOL && !existsSync(path))
}

/** Each takes the place of the host's key of the same type, because the kit does not edit sshd's config. */
export function restoredHostKeysStep({ manifest, read }: Backup): Step {
  let isReloaded = false
  return {
    id: 'restore-host-keys',
    title: 'sshd has the host keys of the backup',
    async inspect() {
      const question = `Replace this host's SSH identity with that of ${manifest.hostname}? Everybody who logs in here will see a changed host key. The old keys go to ${BACKUP_DIR}.`
      const own = await ownHostKeys()
      // The question must come before the first change.
      if (!own) return { changes: [{ summary: "replace the new sshd's host keys", question, apply() {} }] }
      const changes: Change[] = []
      const notes: string[] = []
      for (const saved of manifest.host_keys) {
        if (retiredHostKeys().includes(saved.fingerprint)) {
          notes.push(`the host key ${saved.fingerprint} was taken away since the backup, and stays away`)
          continue
        }
        const nth = manifest.host_keys.filter(({ type }) => type === saved.type).indexOf(saved)
        const place = own.filter(({ key }) => key.type === saved.type)[nth]
        if (place && fingerprintOf(place.key) === saved.fingerprint) continue
        const path = place?.path ?? join(dirname(sshdConfigFile()), `restored_${saved.file}`)
        if (!place)
          notes.push(
            `sshd's config has no place for the host key ${saved.fingerprint}. To offer it, add: HostKey ${path}`,
          )
        const writes = await fileChanges({
          path,
          content: read(`host-keys/${saved.file}`) as Buffer,
          mode: 0o600,
          noDiff: true,
          backUp,
        })
        changes.push(...writes.map((write) => ({ ...write, question: changes.length === 0 ? question : undefined })))
      }
      // A killed run may have written them, and not reloaded sshd.
      if (!isReloaded) {
        const apply = async (): Promise<void> => {
          await reloadSshd()
          isReloaded = true
        }
        changes.push({ summary: 'write the public halves, and reload sshd', apply })
      }
      return { changes, notes }
    },
  }
}

async function reloadSshd(): Promise<void> {
  const files = await hostKeyFiles()
  for (const { path, key } of files)
    writeWhole(`${path}.pub`, `${keyText(key)} ${key.comment}`.trimEnd().concat('\n'), { ...ROOT, mode: 0o644 })
  const [pidFile = ''] = (await localSshdSettings()).get('pidfile') ?? []
  const startedAt = (): number => statSync(pidFile, { throwIfNoEntry: false })?.mtimeMs ?? 0
  const before = startedAt()
  await run`sh -c ${thenReload()}`
  // It closes its port for a moment, and then writes that file anew. Asking for a key would count as a failed login.
  await waitUntil(RELOAD_MS, async () => startedAt() > before)
  const { port } = await localEndpoint()
  await waitUntil(RELOAD_WAIT_MS, () => system.isSshdRunning(port))
}
