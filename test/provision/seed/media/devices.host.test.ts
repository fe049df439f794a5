import { buildSync } from 'esbuild'
import { afterAll, beforeAll, describe, expect, test } from 'vitest'
import { startHost } from '../../../support/host.ts'
import { ROOT } from '../../../support/images.ts'
import { withLoop } from '../../../support/loop.ts'
import { diskScript, MIB, SEED_AT } from './disks.ts'

let host = null
const probe = async (words) => JSON.parse(await host.sh(`PATH=/tmp/freebsd:$PATH node /tmp/probe.cjs ${words}`))

beforeAll(async () => {
  host = await startHost('bare')
  const entryPoints = [`${ROOT}/test/provision/seed/media/probe.ts`]
  const { outputFiles } = buildSync({ entryPoints, bundle: true, platform: 'node', write: false })
  await host.write('/tmp/probe.cjs', outputFiles[0].text)
})
afterAll(() => host.stop())

describe('on Linux', () => {
  test('a device is formatted, written and found among the attached disks', async () => {
    await host.sh(diskScript('/tmp/a.img', 'gpt', ''))
    await withLoop(host, '/tmp/a.img', async (device) => {
      expect(await probe(`linux find format=${device} write=${device} find removable image=/tmp/a.img`)).toEqual([
        'none',
        expect.stringMatching(/unknown model, 44 MiB\n {2}partition 1: 4 MiB[\s\S]*Erase partition 2 of/),
        'written',
        `partition 2 of ${device}: second`,
        [],
        `Can't write /tmp/a.img: it is in use as ${device}. Detach it first.`,
      ])
    })
    expect(await host.sh(`mtype -i /tmp/a.img@@${SEED_AT} ::/colibri/ssh/mother-mcp`)).toBe('second')
  })

  test('of two sticks with different keys, neither is taken', async () => {
    await host.sh(`${diskScript('/tmp/a.img', 'mbr')}; ${diskScript('/tmp/b.img', 'logical')}`)
    await withLoop(host, '/tmp/a.img', (a) =>
      withLoop(host, '/tmp/b.img', async (b) => {
        const [, one, , two] = await probe(`linux write=${b} find format=${a} find`)
        expect(one).toBe(`partition 6 of ${b}: second`)
        expect(two).toContain('hold different keys')
      }),
    )
  })

  test('a device that is mounted in another namespace is refused', async () => {
    await host.sh('rm -f /tmp/a.img; truncate -s 40M /tmp/a.img; mke2fs -q /tmp/a.img')
    await withLoop(host, '/tmp/a.img', async (device) => {
      const elsewhere = `mkfifo /tmp/mounted; unshare -m --propagation unchanged sh -c 'mount ${device} /mnt; echo >/tmp/mounted; exec sleep 99' >/dev/null 2>&1 &`
      const pid = await host.sh(`${elsewhere} cat /tmp/mounted >/dev/null; echo $!`)
      try {
        expect(await probe(`linux format=${device}`)).toEqual([expect.stringContaining('mounted or in use')])
      } finally {
        await host.sh(`kill ${pid}`)
      }
    })
  })

  test('a write-protected device and what is no disk are refused', async () => {
    await host.sh(diskScript('/tmp/c.img', 'mbr'))
    const attempt = (device) => probe(`linux write=${device} write=/dev/null write=/dev/absent write=/tmp/c.img`)
    expect(await withLoop(host, '/tmp/c.img', attempt, { readOnly: true })).toEqual(
      ['read-only', 'neither an image file nor a disk', 'does not exist', '--image'].map((text) =>
        expect.stringContaining(text),
      ),
    )
  })
})

describe('on FreeBSD, as stand-ins tell it', () => {
  const provider = (name, mode, config) => `<provider id="0xfffff80003">
    <geom ref="0xfffff80002"/><mode>${mode}</mode><name>${name}</name>
    <mediasize>${300 * MIB}</mediasize><sectorsize>4096</sectorsize><config>${config}</config></provider>`
  const geomClass = (name, providers) => `<class id="0xffffffff81"><name>${name}</name>
    <geom id="0xfffff80002"><class ref="0xffffffff81"/><name>x</name><rank>1</rank>${providers.join('')}</geom></class>`
  const setMode = (mode) =>
    host.write(
      '/tmp/freebsd/confxml',
      `<mesh>${geomClass('DISK', [
        provider('da0', 'r2w2e5', '<descr>Internal SAS</descr>'),
        provider('da1', mode, '<descr>Stick &#x26; Co</descr>'),
      ])}${geomClass('MD', [provider('md0', 'r0w0e0', '<type>vnode</type><file>/tmp/md.img</file>')])}</mesh>`,
    )

  test('a stick with large sectors is offered, formatted, found, and refused while mounted', async () => {
    await host.write('/tmp/freebsd/mounts', '/dev/da0p2\t\t/\t\t\tufs\trw\t\t1 1\n')
    await host.write(
      '/tmp/freebsd/devlist',
      `scbus0 on mps0 bus 0:
<Internal SAS 1.0>                 at scbus0 target 0 lun 0 (pass0,da0)
scbus1 on umass-sim0 bus 0:
<Stick & Co 1.00>                  at scbus1 target 0 lun 0 (da1,pass1)
scbus-1 on xpt0 bus 0:
<>                                 at scbus-1 target -1 lun ffffffff (xpt0)
`,
    )
    await setMode('r0w0e0')
    await host.sh(`for name in sysctl camcontrol mount; do ln -s ${ROOT}/test/provision/seed/media/freebsd/stand-in /tmp/freebsd/$name; done
      truncate -s 300M /tmp/stick.img /tmp/md.img; mkdir -p /tmp/mnt/colibri/ssh; printf mounted >/tmp/mnt/colibri/ssh/mother-mcp`)
    const work = async () => {
      expect(await probe('freebsd format=/dev/da1 write=/dev/da1 find removable image=/tmp/md.img')).toEqual([
        expect.stringContaining('/dev/da1: Stick & Co, 300 MiB'),
        'written',
        'partition 1 of /dev/da1: second',
        [{ path: '/dev/da1', title: '/dev/da1  Stick & Co  300 MiB  CLAWDIESEED' }],
        expect.stringContaining('in use as /dev/md0'),
      ])
      expect(await host.sh('sfdisk -d /dev/da1')).toMatch(/start= +256, size= +76544, type=c/)
      await setMode('r1w1e3')
      await host.write('/tmp/freebsd/mounts', '/dev/da1\t\t/tmp/mnt\t\tmsdosfs\trw\t\t0 0\n')
      expect(await probe('freebsd write=/dev/da1 find')).toEqual([
        expect.stringContaining('mounted or in use'),
        '/tmp/mnt: mounted',
      ])
      // This is all that a read-only mount shows.
      await setMode('r1w0e0')
      expect(await probe('freebsd write=/dev/da1')).toEqual([expect.stringContaining('mounted or in use')])
    }
    await withLoop(host, '/tmp/stick.img', work, { node: '/dev/da1', sectorSize: 4096 })
  })
})
