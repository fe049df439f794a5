import { existsSync, statSync } from 'node:fs'
import { type BridgeConfig, readBridgeConfig, socketPath } from '../../runtime/bridge/config.ts'
import { BRIDGE_CONFIG, CONFIG_DIR } from '../../runtime/shared/names.ts'
import { Obstacle } from '../engine/obstacle.ts'
import type { Cluster } from '../host/backend.ts'
import { system } from '../host/system.ts'

export const OLDEST_VERSION = 14

/** Where the bridge connects today, if this host is a mother already. */
export function configuredCluster(): BridgeConfig | undefined {
  try {
    // Root acts on what that server says, so nobody else may have chosen it.
    const isRoots = [CONFIG_DIR, BRIDGE_CONFIG]
      .map((path) => statSync(path))
      .every(({ uid, mode }) => uid === 0 && !(mode & 0o022))
    return isRoots ? readBridgeConfig() : undefined
  } catch {
    return undefined
  }
}

/** The cluster that `choice` names, else PGPORT's, else the bridge's, else the only one. Undefined where there is none. */
export async function chooseCluster(choice = process.env.PGPORT): Promise<Cluster | undefined> {
  const clusters = await system.clusters()
  const listed = clusters.map(({ name, port }) => `${name} (port ${port})`).join(', ') || 'none'
  const remedy = { advice: 'Pick one with --cluster NAME.' }
  if (choice) {
    const chosen = clusters.find(({ name, port }) => choice === name || choice === String(port))
    if (chosen) return chosen
    throw new Obstacle(`there is no PostgreSQL cluster ${choice}; this host has ${listed}`, remedy)
  }
  const configured = configuredCluster()
  const inUse = clusters.find(({ port }) => port === configured?.port)
  if (inUse) return inUse
  if (clusters.length > 1) throw new Obstacle(`this host has several PostgreSQL clusters: ${listed}`, remedy)
  // A cluster that the system does not manage: making another would hide the hive's data.
  if (
    configured &&
    clusters.length === 0 &&
    existsSync(configured.socketDir) &&
    !(await system.isInstalled('postgresql'))
  ) {
    throw new Obstacle(`PostgreSQL does not listen on ${socketPath(configured)}`, {
      advice: 'Start it, or remove bridge.json to set up a new one.',
    })
  }
  return clusters[0]
}
