import { randomBytes } from 'node:crypto'
import { existsSync, mkdtempSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { findSeed } from '../../../../provision/seed/media/find.ts'
import { planFormat } from '../../../../provision/seed/media/format.ts'
import { readLayout } from '../../../../provision/seed/media/layout.ts'
import { openImage } from '../../../../provision/seed/media/medium.ts'
import { localDevices, readDisk } from '../../../../provision/seed/media/open.ts'
import { diskScript, MIB, SEED_AT, SEED_SIZE, sh, TABLES } from './disks.ts'

process.chdir(mkdtempSync('/tmp/media-'))
const KEY = 'colibri/ssh/mother-mcp'
const AT = `-i disk.img@@${SEED_AT}`
const layoutOf = (path) => readDisk(path, localDevices(), readLayout)
const patch = (path, offset, bytes) => sh(`dd of=${path} bs=1M seek=${offset} oflag=seek_bytes conv=notrunc`, bytes)

async function write(path, files, options = {}) {
  const medium = await openImage(path, options)
  try {
    await (await medium.prepare()).write(files)
  } finally {
    await medium.close()
  }
}

describe.each(Object.keys(TABLES))('a disk with a table of kind %s', (table) => {
  test('is read as sfdisk reads it', async () => {
    sh(diskScript('disk.img', table))
    const listed = JSON.parse(sh('sfdisk --json disk.img')).partitiontable.partitions.filter(({ type }) => type !== '5')
    expect((await layoutOf('disk.img')).volumes.map(({ number, offset, size }) => [number, offset, size])).toEqual(
      listed.map(({ node, start, size }) => [Number(node.slice('disk.img'.length)), start * 512, size * 512]),
    )
  })

  test('is formatted at the exact size of one partition, and no byte outside changes', async () => {
    sh(diskScript('disk.img', table, ''))
    for (const { offset, size } of (await layoutOf('disk.img')).volumes) {
      if (offset !== SEED_AT) patch('disk.img', offset, randomBytes(size))
    }
    const before = readFileSync('disk.img')
    await write('disk.img', { [KEY]: 'key' }, { format: true })
    const after = readFileSync('disk.img')
    expect(after.subarray(0, SEED_AT).equals(before.subarray(0, SEED_AT))).toBe(true)
    expect(after.subarray(SEED_AT + SEED_SIZE).equals(before.subarray(SEED_AT + SEED_SIZE))).toBe(true)
    writeFileSync('part.img', after.subarray(SEED_AT, SEED_AT + SEED_SIZE))
    expect(sh('fsck.fat -nv part.img')).toMatch(/32 bit entries[\s\S]* 69632 sectors total/)
    expect(sh('blkid -p part.img')).toContain('LABEL_FATBOOT="CLAWDIESEED" LABEL="CLAWDIESEED"')
    expect((await findSeed('part.img')).name).toBe('part.img')
    const seed = await findSeed('disk.img')
    expect(seed.name).toBe(`partition ${TABLES[table].number} of disk.img`)
    expect(String(await seed.read(KEY))).toBe('key')
    expect(await seed.read('colibri/absent')).toBeUndefined()
  })
})

test('a write keeps other files, and leaves no temporary file and no trace of the old key', async () => {
  sh(`${diskScript('disk.img', 'mbr')}; mmd ${AT} ::/colibri; echo mine | mcopy ${AT} - ::/colibri/env`)
  await write('disk.img', { [KEY]: 'old secret '.repeat(200) })
  await write('disk.img', { [KEY]: 'new', 'colibri/ssh/config': '' })
  expect(sh(`mdir -/ -a -b ${AT} ::`).trim().split('\n').sort()).toEqual(
    ['colibri/', 'colibri/env', 'colibri/ssh/', 'colibri/ssh/config', KEY].map((path) => `::/${path}`),
  )
  expect(sh(`mtype ${AT} ::/colibri/env; mtype ${AT} ::/${KEY}`)).toBe('mine\nnew')
  expect(readFileSync('disk.img').includes('old secret')).toBe(false)
})

test.each([0, 1, 2])('a volume with %i free clusters says that it is full, and keeps the old files', async (free) => {
  sh('rm -f full.img; mkfs.fat -C -s 1 -n CLAWDIESEED full.img 1024')
  await write('full.img', { [KEY]: 'old', 'colibri/ssh/config': 'old' })
  const room = Number(/([\d ]+) bytes free/.exec(sh('mdir -i full.img ::'))[1].replaceAll(' ', ''))
  sh(`head -c ${room - free * 512} /dev/zero >filler; mcopy -i full.img filler ::`)
  await expect(write('full.img', { [KEY]: 'new', 'colibri/ssh/config': 'new' })).rejects.toThrow('it is full')
  expect(sh(`mtype -i full.img ::/${KEY}; mtype -i full.img ::/colibri/ssh/config`)).toBe('oldold')
  expect(sh('fsck.fat -n full.img; mdir -b -i full.img ::/colibri')).not.toContain('staging')
})

test('a missing image becomes a private FAT32 volume, whatever its name holds', async () => {
  const name = 'a $(echo b) *@@1|c.img'
  await write(name, { [KEY]: 'key' })
  expect(statSync(name).mode & 0o777).toBe(0o600)
  expect(sh(`fsck.fat -nv '${name}'`)).toContain('32 bit entries')
  expect(String(await (await findSeed(name)).read(KEY))).toBe('key')
})

test('without mtools the error names the package, and no half-made image stays', async () => {
  sh('mv /usr/bin/mtools /usr/bin/mtools.away')
  try {
    await expect(write('none.img', { [KEY]: 'key' })).rejects.toThrow('mtools is not installed')
  } finally {
    sh('mv /usr/bin/mtools.away /usr/bin/mtools')
  }
  expect(existsSync('none.img')).toBe(false)
})

test('only a blank disk gets a table', async () => {
  sh('truncate -s 40M blank.img')
  await write('blank.img', { [KEY]: 'key' }, { format: true })
  expect(JSON.parse(sh('sfdisk --json blank.img')).partitiontable.partitions).toMatchObject([
    { start: 2048, size: 39 * 2048, type: 'c' },
  ])
  sh('truncate -s 40M ext.img; mke2fs -q -L holiday ext.img')
  await expect(openImage('ext.img', { format: true })).rejects.toThrow(
    /neither blank nor FAT[\s\S]*HOLDS DATA, label holiday/,
  )
})

test('a device that is a partition is formatted whole, and gets no table', async () => {
  sh('truncate -s 40M slice.img')
  const asPartition = async (disk) => planFormat(disk, await readLayout(disk), { isPartition: true })
  expect(await readDisk('slice.img', localDevices(), asPartition)).toMatchObject({
    newTable: false,
    volume: { offset: 0, size: 40 * MIB },
  })
})

test('a seed past 4 GiB is formatted and found', async () => {
  sh(`truncate -s 7G big.img; printf 'label: gpt\n2048,5G\n,1G\n' | sfdisk -q --no-reread --no-tell-kernel big.img`)
  await write('big.img', { [KEY]: 'key' }, { format: true, partition: 2 })
  expect(sh(`mtype -i big.img@@${5121 * MIB} ::/${KEY}`)).toBe('key')
})

test('a label that only the root folder has, as Windows sets it, is found', async () => {
  sh(diskScript('disk.img', 'mbr'))
  patch('disk.img', SEED_AT + 71, 'NO NAME    ')
  expect((await findSeed('disk.img')).name).toBe('partition 3 of disk.img')
})

test('the spare GPT stands in for a damaged first one', async () => {
  sh(diskScript('disk.img', 'gpt'))
  patch('disk.img', 1024 + 128 + 33, 'x')
  expect((await findSeed('disk.img')).name).toBe('partition 2 of disk.img')
  patch('disk.img', 44 * MIB - 480, 'x')
  await expect(findSeed('disk.img')).rejects.toThrow('neither copy of its GPT')
})

test('a chain of logical partitions that loops is an error', async () => {
  sh(diskScript('disk.img', 'logical'))
  patch('disk.img', 4096 * 512 + 462 + 8, Buffer.alloc(4))
  await expect(findSeed('disk.img')).rejects.toThrow('never ends')
})

test.each([
  [
    'another label',
    diskScript('disk.img', 'mbr', 'PHOTOS'),
    {},
    /no FAT volume labelled[\s\S]*34 MiB, FAT, label PHOTOS/,
  ],
  ['a guess at what to erase', diskScript('disk.img', 'mbr', 'PHOTOS'), { format: true }, /--partition/],
  ['too small a partition', diskScript('disk.img', 'mbr', ''), { format: true, partition: 2 }, /FAT32 needs 32.5 MiB/],
  ['an extended partition', diskScript('disk.img', 'logical', ''), { format: true, partition: 2 }, /no partition 2/],
  ['a cut-off image', `${diskScript('disk.img', 'mbr')}; truncate -s 20M disk.img`, {}, /past the end/],
  [
    'a file system that runs over the next partition',
    `${diskScript('disk.img', 'mbr', '')}; mkfs.fat -F 32 -s 1 -n CLAWDIESEED --offset 12288 disk.img`,
    {},
    /larger than the room/,
  ],
  [
    'two seed partitions',
    `${diskScript('disk.img', 'mbr')}; mkfs.fat -n CLAWDIESEED --offset 81920 disk.img 2048`,
    {},
    /Partitions 3 and 4/,
  ],
])('%s is refused', async (_, script, options, message) => {
  sh(script)
  await expect(openImage('disk.img', options)).rejects.toThrow(message)
})
