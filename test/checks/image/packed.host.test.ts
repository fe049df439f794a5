// Archives, streams, file systems and keys, each made by the real program.
import { createPrivateKey } from 'node:crypto'
import { readFileSync, writeFileSync } from 'node:fs'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { startHost } from '../../support/host.ts'

const PACKAGES = 'squashfs-tools dropbear-bin tinysshd cpio binutils lz4 lzip lzop ncompress u-boot-tools xorriso'

let host
let fingerprint
const sh = (script) => host.sh(`cd /root; ${script}`)
async function guard(words, before = '') {
  const { code, stdout } = await host.run(`cd /root; ${before} colibri-bridge image --json ${words}`)
  const verdict = JSON.parse(stdout)
  expect(code).toBe(verdict.ok ? 0 : 1)
  return verdict
}

// The key lies behind noise and text, so that a stream has blocks of each kind, and only unpacking shows it.
beforeAll(async () => {
  host = await startHost({ name: 'guard', parent: 'bare', packages: PACKAGES }, { services: false })
  fingerprint = await sh(`ssh-keygen -qt rsa -b 2048 -N '' -f key; mkdir -p in/etc early/kernel
    head -c 300K /dev/urandom >in/a; seq 99999 >in/b; cp key in/etc/key; cp in/a early/kernel/microcode
    (cd early; find . | cpio --quiet -o -H newc) >early.cpio; (cd in; find . | sort | cpio --quiet -o -H newc) >in.cpio
    (cat early.cpio; gzip <in.cpio) >initrd; tar -C in --sort=name -cf in.tar .
    ssh-keygen -lf key.pub | cut -d' ' -f2`)
})
afterAll(() => host?.stop())

const STREAMS = [
  'gzip',
  'xz',
  'xz -C crc32 --block-size=99999',
  'xz -T2 -C sha256',
  'zstd',
  'pzstd -q',
  'bzip2 -1',
  'lz4 -B4 -BX',
  'lz4 -l',
  'lzip',
]
const KEY = ['etc/key']
/** A script that prints the file, and the way to the key in it. */
const FILES = [
  ...[...STREAMS, 'lzma -9', 'lzma', 'lzma -1'].map((pack) => [
    `cat early.cpio; ${pack} <in.cpio`,
    [expect.stringContaining(' at byte '), 'etc/key'],
  ]),
  ...STREAMS.flatMap((pack) => [
    // Behind another stream, at an odd offset, as in a kernel or an installer.
    [`printf x; seq 999 | ${pack}; printf 'between'; ${pack} <in.cpio; cat in/a`, [expect.any(String), 'etc/key']],
    [`head -c 900 key | ${pack}; tail -c +901 key | ${pack}`, undefined],
    // The inner stream does not shrink, so the outer one holds pieces of it as they are.
    [`gzip <in.cpio >x.gz; tar c x.gz | ${pack}`, ['x.gz', 'etc/key']],
  ]),
  [`echo 'content: |'; gzip <in.cpio | base64 | sed 's/^/  /'; echo 'path: /a'`, ['base64 at byte 13', 'etc/key']],
  [`(gzip <in/b | base64; gzip <key | base64) | jq -Rs`, [expect.stringMatching(/^base64 at/)]],
  // Each has a header byte that no packer writes, and that the unpacker ignores.
  ...[
    ['gzip <key', 8, 'ff'],
    ['gzip <key', 9, '63'],
    ['zstd -c key', 4, '74'],
  ].map(([pack, at, byte]) => [
    `${pack} >odd; printf x; head -c ${at} odd; printf '\\x${byte}'; tail -c +${at + 2} odd`,
    [expect.stringMatching(/ at byte 1$/)],
  ]),
  ['compress -f <in.tar', ['./etc/key']],
  ['gzip <in.cpio; cat early.cpio', KEY],
  ['xz <key >k.xz; echo k.xz | cpio --quiet -o -H odc', ['k.xz']],
  ['cd in; zip -qr - . | cat', KEY],
  ['rm -f z.zip; zip -q z.zip in.tar; cat /bin/true z.zip', ['in.tar', './etc/key']],
  ['rm -f z.zip; zip -q -Z bzip2 z.zip key; cat z.zip', ['key']],
  ['rm -f z.zip; zip -q -0 z.zip initrd; zstd <z.zip', ['initrd', expect.stringMatching(/^gzip at/), 'etc/key']],
  [
    `cp -r in deb; mkdir deb/DEBIAN; printf 'Package: a\\nVersion: 1\\nArchitecture: all\\n' >deb/DEBIAN/control
    dpkg-deb -Zxz -b deb a.deb >&2; cat a.deb`,
    ['data.tar.xz', './etc/key'],
  ],
  ['lzma <in.cpio >u; mkimage -A arm -T ramdisk -C lzma -n ramdisk -d u u.img >&2; cat u.img', ['ramdisk', 'etc/key']],
  ...['gzip', 'xz', 'zstd', 'lzo'].map((pack) => [`mksquashfs in s -noappend -comp ${pack} >&2; cat s`, KEY]),
  // mke2fs makes a hole of the zeros.
  ['head -c 64K /dev/zero >zeros; mksquashfs zeros key holes -noD -noF -no-sparse >&2; cat holes', ['key']],
  ['tar c s | gzip', ['s', 'etc/key']],
  ['mkdir iso; cp s iso; xorriso -as mkisofs iso', [expect.stringMatching(/^squashfs at/), 'etc/key']],
  ['mke2fs -qF -t ext4 -d in e 4M >&2; xz -0 <e', undefined],
  ['git init -q g; cp key g; git -C g add key; cat g/.git/objects/??/*', undefined],
  ['tar -cC g/.git objects', [expect.stringMatching(/^objects/)]],
  ['cp in/b g; git -C g add b; git -C g ls-files -s | cut -c8-47 | git -C g pack-objects -q --stdout', undefined],
  ['cat key | gzip | xz | zstd | bzip2 | lz4 | lzip | gzip | xz', undefined],
]

test('a key is found once in each kind of packed file, in a tree and in ext4', async () => {
  await sh(`mkdir tree\n${FILES.map(([script], n) => `( ${script} ) >tree/${n}`).join('\n')}
    mke2fs -q -t ext4 -d tree tree.img 99M`)
  const [tree, image] = [await guard('tree'), await guard('tree.img')]
  expect([...tree.unseen, ...image.unseen]).toEqual([])
  for (const [n, [script, within]] of FILES.entries()) {
    const inTree = tree.findings.filter(({ path }) => path === `tree/${n}`)
    expect
      .soft(
        inTree.map((key) => [key.fingerprint, key.within]),
        script,
      )
      .toEqual([[fingerprint, within]])
    expect
      .soft(
        image.findings.filter((key) => key.within[0] === `/${n}`),
        script,
      )
      .toMatchObject([{ fingerprint }])
  }
})

test("Dropbear's and TinySSH's keys are found with their own fingerprints, and their public halves are not", async () => {
  const expected = await sh(`mkdir small
    for type in ed25519 'rsa -s 1024' 'ecdsa -s 256' 'ecdsa -s 384' 'ecdsa -s 521' dss; do
      dropbearkey -t $type -f "small/$type" >said 2>&1 || { grep -q 'Unknown key type' said && continue; }
      grep -oP '^(ssh|ecdsa)-\\S+ \\K\\S+' said | base64 -d >"small/$type.blob"; cat in/a >>"small/$type.blob"
      grep -o 'SHA256:.*' said
    done
    tinysshd-makekey small/tiny; tinysshd-printkey small/tiny | ssh-keygen -lf - | cut -d' ' -f2
    mkdir small-text; cp small/tiny/.ed25519.sk small-text; for file in small/*; do [ -d "$file" ] || base64 "$file"; done >small-text/script
    mkdir small-initrd; find small | cpio --quiet -o -H newc | zstd >small-initrd/initrd; mke2fs -q -d small small.img 8M >&2`)
  for (const path of ['small', 'small-text', 'small-initrd', 'small.img']) {
    const { findings } = await guard(path)
    expect(findings.map((key) => key.fingerprint).sort()).toEqual(expected.split('\n').sort())
  }
})

// Each fills a file system with small files and deletes every other one, so that what comes next lies in pieces.
const FRAGMENTED = {
  ...Object.fromEntries(
    ['ext2', 'ext4'].map((type) => [
      type,
      `mke2fs -qF -t ${type} -b 1024 -N 4000 part 8M >&2
      (for n in $(seq 3000); do echo "write block $n"; done; seq -f 'rm %g' 1 2 3000
        for file in key initrd s; do echo "write $file $file"; done) | debugfs -w -f - part >/dev/null`,
    ]),
  ),
  FAT: `rm -f part; mkfs.fat -C -s 2 part 8192 >&2; mkdir -p blocks; head -c 3000K /dev/zero | split -b 1K -d -a 4 - blocks/
    mcopy -s -i part blocks ::; mdel -i part '::blocks/*[13579]'; mcopy -i part key initrd s ::`,
}

test.each(Object.keys(FRAGMENTED))(
  'files that lie in pieces in %s are read in order, and the image stays as it is',
  async (type) => {
    const sum = await sh(`head -c 1K in/b >block; mksquashfs in s -noappend >&2; ${FRAGMENTED[type]}
    rm -f disk.img; truncate -s 1M disk.img; cat part >>disk.img; echo 2048 | sfdisk -q disk.img; sha256sum disk.img`)
    expect(await sh(`grep -azcF -- "$(tr '\\n' ' ' <key)" <(tr '\\n' ' ' <disk.img) || :`)).toBe('0')
    const { findings, unseen } = await guard('disk.img')
    expect(unseen).toEqual([])
    expect(findings.map(({ within, partition }) => `${partition} ${within[0]}`).sort()).toEqual([
      '1 /initrd',
      '1 /key',
      '1 /s',
    ])
    expect(await sh('sha256sum disk.img; ls -A /dev/shm')).toBe(sum)
  },
)

test('a deleted initrd still fails the image', async () => {
  await sh(`mke2fs -qF -t ext4 -b 4096 gone.img 32M; printf 'write initrd i\\nrm i\\n' | debugfs -w -f - gone.img`)
  expect((await guard('gone.img')).findings).toMatchObject([{ fingerprint }])
})

test('programs that know these formats pass', async () => {
  await sh(`mkdir programs; cd programs; cp -L /usr/lib/*/lib{z,lzma,zstd,lz4,bz2}.so.1* /usr/lib/*/liblzma.so.5 . 2>/dev/null || :
    for name in gzip xz zstd lz4 lzip lzop unzip tar cpio git unsquashfs xorriso dropbear mkimage; do cp "$(command -v $name)" .; done`)
  expect(await guard('programs')).toMatchObject({ ok: true, unseen: [] })
})

const SHUT = [
  ...STREAMS.map((pack) => [`${pack} <in.cpio >whole; head -c -200 whole`, 'damaged, cut off']),
  ['mksquashfs in s -noappend >&2; head -c 310000 s; head -c 999 in/a; tail -c +311000 s', 'squashfs: it is damaged'],
  ['head -c 4096 in/a; zstd <in/b >whole; head -c 4096 whole; head -c 9M /dev/zero', 'zstd: it is damaged'],
  [
    `mke2fs -qF -t ext4 -d in e 4M >&2; debugfs -w -R 'clri etc' e >&2; debugfs -w -R 'sif a block[5] 999999' e >&2; cat e`,
    "can't list its files",
  ],
  ['zip -q -P secret - key | cat', 'encrypted zip'],
  ['lzop <key >k.lzo; echo k.lzo | cpio --quiet -o -H newc | gzip', 'lzop'],
  ['xz --lzma2=dict=512MiB,mf=hc3 <key', 'xz'],
  [`cat key ${'| gzip '.repeat(9)}`, 'more than 8 times'],
  ['mke2fs -qF -t ext4 -O inline_data e 4M >&2; cat e', 'inline_data'],
]

test('what can not be opened fails the check by name, until it is skipped', async () => {
  await sh(`mkdir shut\n${SHUT.map(([script], n) => `( ${script} ) >shut/${n}`).join('\n')}
    mkdir one; gzip <in/b >whole; head -c 999 whole >one/cut.gz; mke2fs -q -d one one.img 4M`)
  const { unseen } = await guard('shut')
  for (const [n, [script, reason]] of SHUT.entries()) {
    expect.soft(unseen.find(({ path }) => path === `shut/${n}`)?.reason, script).toContain(reason)
  }
  expect(await guard('one.img')).toMatchObject({ ok: false, unseen: [{ within: ['/cut.gz'] }] })
  expect((await guard('one.img --skip /cut.gz')).ok).toBe(true)
})

/** The end of the name, what packs the file, the size of its header, and the size of its magic. */
const HEADERS = [
  ['gz', 'gzip -c plain', 16, 2],
  ['xz', 'xz -0 <plain', 14, 5],
  ['zst', 'zstd -c plain', 10, 4],
  ['bz2', 'bzip2 <plain', 15, 3],
  ['lz4', 'lz4 <plain', 11, 4],
  ['legacy.lz4', 'lz4 -l <plain', 8, 4],
  ['lz', 'lzip -0 <plain', 7, 4],
  ['lzma', 'lzma -0 <plain', 14, Infinity],
  ['Z', 'compress -f <plain', 3, 2],
  ['lzo', 'lzop <plain', 9, 5],
  ['zip', 'zip -qX plain.zip plain; cat plain.zip', 31, 0],
  ['sfs', 'mksquashfs plain plain.sfs -mkfs-time 1 -all-time 1 >&2; cat plain.sfs', 8, 4],
]

/** The folder as a tree, as members of an archive, and in an image. Gives the names of the files in each report. */
async function reportedIn(folder) {
  await sh(
    `(cd ${folder}; ls -A | cpio --quiet -o -H newc) >${folder}.cpio; mke2fs -q -N 999 -d ${folder} ${folder}.img 8M`,
  )
  const namesOf = (places) =>
    places.map(({ path, within }) => (path.includes('/') ? path : within[0]).split('/').at(-1))
  const verdicts = [await guard(folder), await guard(`${folder}.cpio`), await guard(`${folder}.img`)]
  return verdicts.map(({ findings, unseen }) => ({ found: namesOf(findings).sort(), unseen: namesOf(unseen) }))
}

test('a damaged header hides no key, while the name or the magic says that the file is packed', async () => {
  const der = Buffer.concat([Buffer.from('302e020100300506032b657004220420', 'hex'), Buffer.alloc(32, 'seed')])
  const key = createPrivateKey({ key: der, format: 'der', type: 'pkcs8' }).export({ type: 'pkcs8', format: 'pem' })
  // The folded copy makes lz4 shrink the key too.
  await host.write('/root/plain', key.replace(/.{9}/g, '$&\n') + key)
  await sh(`mkdir damaged; touch -d 2020-01-01 plain; cpio --quiet -o -H newc </dev/null >empty.cpio
    ${HEADERS.map(([type, script]) => `( ${script} ) >good.${type}`).join('\n')}`)
  const root = `/proc/${host.pid}/root/root`
  const early = readFileSync(`${root}/empty.cpio`)
  const files = new Map()
  for (const [type, , size, magic] of HEADERS) {
    const good = readFileSync(`${root}/good.${type}`)
    for (let at = 0; at < size; at++) {
      for (const byte of [0, good[at] ^ 255]) {
        const bytes = Buffer.from(good).fill(byte, at, at + 1)
        files.set(`${at}-${byte}.${type}`, bytes)
        if (at >= magic) files.set(`${type}-${at}-${byte}`, byte ? bytes : Buffer.concat([early, bytes]))
      }
    }
  }
  files.set('hole.gz', readFileSync(`${root}/in/a`).fill(0, 0, 4096))
  for (const [name, bytes] of files) writeFileSync(`${root}/damaged/${name}`, bytes)
  await sh('zip -qj damaged/outer damaged/0-0.gz damaged/hole.gz; mv damaged/outer.zip damaged/outer')
  for (const { found, unseen } of await reportedIn('damaged')) {
    expect([...files.keys(), 'outer'].filter((name) => !found.includes(name) && !unseen.includes(name))).toEqual([])
  }
})

test('a file that only has the name of a packed one is searched as what it is, and a .br as Brotli', async () => {
  await sh(`mkdir named; cd named; cp ../key text.gz; cp ../in.tar plain.tar.gz; xz <../key >xz.gz; touch empty.gz
    ln -s ${'../ü'.repeat(20)} link.gz; head -c 99 /bin/true >._mac.gz; zip -q - ../in/b >clean.zip
    node -e 'process.stdout.write(zlib.brotliCompressSync(fs.readFileSync(0)))' <../key >key.br`)
  const expected = { found: ['key.br', 'plain.tar.gz', 'text.gz', 'xz.gz'], unseen: [] }
  expect(await reportedIn('named')).toEqual(Array(3).fill(expected))
})

test.each([
  ['zstd', 'zstd <in/b'],
  ['unsquashfs', 'mksquashfs early s -noappend >&2; cat s'],
  ['debugfs', 'mke2fs -qF e 4M >&2; cat e'],
])('without %s, the check fails and names it', async (program, script) => {
  await sh(`( ${script} ) >needs`)
  const hidden = `unshare -m sh -c 'mount --bind /root/key.pub $(command -v ${program}) && exec "$@"' sh`
  expect((await guard('needs', hidden)).unseen).toMatchObject([
    { reason: expect.stringContaining(`${program} is not installed`) },
  ])
})

test('bombs are refused in flat memory, and the files beside them are still checked', async () => {
  // 4 TB of zeros each in a few kilobytes, and two million empty streams.
  await sh(`mkdir bombs; head -c 64M /dev/zero | zstd >bomb
    for level in 1 2; do cat $(yes bomb | head -256 || :) | zstd >next; mv next bomb; done
    for n in 1 2 3 4 5 6 7; do cp bomb bombs/$n; done
    gzip </dev/null >bomb; for level in 1 2 3; do cat $(yes bomb | head -128 || :) >next; mv next bomb; done
    zstd <bomb >bombs/0; cp initrd bombs/z`)
  const { findings, unseen } = await guard('bombs', '/usr/bin/time -o peak -f %M')
  expect(unseen.map(({ reason }) => /200 times its size/.test(reason))).toEqual(Array(8).fill(true))
  expect(findings).toMatchObject([{ path: 'bombs/z' }])
  expect(Number(await sh('tail -1 peak'))).toBeLessThan(300 * 1024)
})
