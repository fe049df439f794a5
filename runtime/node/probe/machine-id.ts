// An id for the computer. The OS's own ids won't do: cloned sticks share them, and some live systems change them at each boot.

import { createHash, randomUUID } from 'node:crypto'
import { realpathSync } from 'node:fs'
import { hostname } from 'node:os'
import { writeAtomically } from '../../shared/files.ts'
import { NODE_STATE } from '../../shared/names.ts'
import { isFreeBsd } from '../../shared/system.ts'
import { contentOf, entriesOf, outputOf } from './sources.ts'

/** The id, then the marks of the hardware that it was given to, one a line. */
const LAST_MACHINE = `${NODE_STATE}/machine-id`
const RANDOM_ID = `${NODE_STATE}/random-id`
const CLONED_INTERFACE = /^\s+groups:.*\b(bridge|epair|lagg|tap|vlan|vmnet|vxlan|wlan)\b/m

/** Only what every account may read, so that it does not matter who asks. */
interface Hardware {
  model: string
  /** May be a placeholder that a whole series of boards shares. */
  serial: string
  cards: { address: string; usb: boolean }[]
  /** A program failed, which says nothing about the machine. */
  partial?: boolean
}

const digest = (text: string): string => createHash('sha256').update(`colibri ${text}`).digest('hex').slice(0, 32)

export async function machineId(): Promise<string> {
  const hardware = isFreeBsd() ? await freebsdHardware() : linuxHardware()
  const [lastId, ...lastMarks] = contentOf(LAST_MACHINE).split('\n')
  if (hardware.partial && lastId) return lastId
  const marks = marksOf(hardware)
  if (!marks[0]) return digest(randomId())
  // A network card that comes or goes does not make another machine.
  const id = lastId && marks.some((mark) => lastMarks.includes(mark)) ? lastId : marks[0]
  if (id !== lastId || marks.some((mark) => !lastMarks.includes(mark))) {
    save(LAST_MACHINE, [id, ...marks].join('\n'))
  }
  return id
}

function marksOf({ model, serial, cards }: Hardware): string[] {
  // A USB adapter travels with the stick, so it counts only where there is nothing else.
  const builtIn = cards.filter(({ usb }) => !usb)
  const addresses = (builtIn.length > 0 || serial ? builtIn : cards).map(({ address }) => address).sort()
  if (addresses.length === 0 && serial) addresses.push('')
  return addresses.map((address) => digest(`${model} ${serial} ${address}`))
}

/** For a container, which has no hardware of its own. */
function randomId(): string {
  if (!contentOf(RANDOM_ID)) save(RANDOM_ID, randomUUID(), true)
  return contentOf(RANDOM_ID) || `${contentOf('/etc/machine-id')} ${hostname()}`
}

function save(path: string, text: string, keepExisting = false): void {
  try {
    writeAtomically(path, `${text}\n`, { keepExisting })
  } catch {
    // A read-only or full disk must not stop a registration.
  }
}

function linuxHardware(): Hardware {
  const cards = entriesOf('/sys/class/net').flatMap((name) => {
    const folder = `/sys/class/net/${name}`
    if (!entriesOf(folder).includes('device')) return []
    // Wi-Fi and bonds run under other addresses than the card's own.
    const address =
      contentOf(`${folder}/phy80211/macaddress`) ||
      contentOf(`${folder}/bonding_slave/perm_hwaddr`) ||
      (contentOf(`${folder}/addr_assign_type`) === '0' ? contentOf(`${folder}/address`) : '')
    return /[1-9a-f]/.test(address) ? { address, usb: /\/usb\d*\//.test(realpathSync(`${folder}/device`)) } : []
  })
  return {
    model: ['sys_vendor', 'product_name'].map((field) => contentOf(`/sys/class/dmi/id/${field}`)).join(' '),
    serial: contentOf('/sys/firmware/devicetree/base/serial-number'),
    cards,
  }
}

async function freebsdHardware(): Promise<Hardware> {
  const [kenv, interfaces] = await Promise.all([outputOf('kenv'), outputOf('ifconfig', '-a')])
  const smbios = (...fields: string[]): string =>
    fields.flatMap((field) => new RegExp(`^smbios\\.${field}="(.+)"$`, 'm').exec(kenv ?? '')?.[1] ?? []).join(' ')
  const cards = (interfaces ?? '').split(/\n(?=\S)/).flatMap((section) => {
    const address = (/^\s+hwaddr (\S+)/m.exec(section) ?? /^\s+ether (\S+)/m.exec(section))?.[1]
    return address && !CLONED_INTERFACE.test(section) ? { address, usb: /^ue\d/.test(section) } : []
  })
  return {
    model: smbios('system.maker', 'system.product'),
    serial: smbios('system.uuid', 'planar.serial'),
    cards,
    partial: kenv === undefined || interfaces === undefined,
  }
}
