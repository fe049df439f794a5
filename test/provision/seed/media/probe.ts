// Calls the media code on a throwaway host, and prints what came of each action named on the command line.
import { open } from 'node:fs/promises'
import { findSeed } from '../../../../provision/seed/media/find.ts'
import { FREEBSD_DEVICES } from '../../../../provision/seed/media/freebsd.ts'
import { LINUX_DEVICES } from '../../../../provision/seed/media/linux.ts'
import { openDevice, openImage } from '../../../../provision/seed/media/medium.ts'
import { removableDevices } from '../../../../provision/seed/media/open.ts'

const KEY = 'colibri/ssh/mother-mcp'
const [system, ...calls] = process.argv.slice(2)
const devices = system === 'freebsd' ? FREEBSD_DEVICES : LINUX_DEVICES

/** FreeBSD's devices take only whole sectors. */
async function refuseUnalignedAccess() {
  const handle = await open('/dev/null')
  const prototype = Object.getPrototypeOf(handle)
  await handle.close()
  for (const name of ['read', 'write']) {
    const real = prototype[name]
    prototype[name] = function (buffer, start, length, position) {
      if (length % 4096 || position % 4096) throw new Error(`EINVAL: ${name} of ${length} at ${position}`)
      return real.call(this, buffer, start, length, position)
    }
  }
}

async function write(medium, key) {
  try {
    await (await medium.prepare()).write({ [KEY]: key })
    return medium.erases ? Object.values(medium.erases).join('\n') : 'written'
  } finally {
    await medium.close()
  }
}

const ACTIONS = {
  format: async (path) => await write(await openDevice(path, { devices, format: true }), 'first'),
  write: async (path) => await write(await openDevice(path, { devices }), 'second'),
  image: async (path) => await write(await openImage(path, { devices }), 'third'),
  removable: () => removableDevices(devices),
  async find() {
    const seed = await findSeed(undefined, devices)
    return seed ? `${seed.name}: ${await seed.read(KEY)}` : 'none'
  },
}

async function main() {
  if (system === 'freebsd') await refuseUnalignedAccess()
  const results = []
  for (const [action, path] of calls.map((call) => call.split('='))) {
    results.push(await ACTIONS[action](path).catch((error) => error.message))
  }
  console.log(JSON.stringify(results))
}
main()
