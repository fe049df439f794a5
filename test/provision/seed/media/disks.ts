// Disk images made by sfdisk and mkfs.fat, so that our readers meet other programs' work.
import { execFileSync } from 'node:child_process'

export const MIB = 2 ** 20
export const sh = (script, input = '') =>
  execFileSync('bash', ['--norc', '-ec', script], {
    input,
    encoding: 'utf8',
    stdio: 'pipe',
    env: { PATH: `${process.env.PATH}:/usr/sbin`, MTOOLS_SKIP_CHECK: '1' },
  })

/** Each has room for a 34 MiB seed, 6 MiB into a disk of 44 MiB, and a partition after it. */
export const TABLES = {
  mbr: { number: 3, script: 'label: dos\n2048,2048,ef\n4096,8192,a5\n12288,69632,c\n81920,4096,83' },
  logical: { number: 6, script: 'label: dos\n2048,2048,83\n4096,83968,5\n6144,2048,83\n12288,69632,c\n83968,2048,83' },
  gpt: {
    number: 2,
    script: 'label: gpt\n2048,8192,U\n12288,69632,EBD0A0A2-B9E5-4433-87C0-68B6B72699C7\n81920,4096,L',
  },
}
export const SEED_AT = 6 * MIB
export const SEED_SIZE = 34 * MIB

/** A shell script that makes the disk. With no label, the seed's partition stays blank. */
export function diskScript(path, table, label = 'CLAWDIESEED') {
  const mkfs = `mkfs.fat -F 32 -s 1 -n ${label} --offset ${SEED_AT / 512} ${path} ${SEED_SIZE / 1024} >/dev/null 2>&1`
  return `rm -f ${path}; truncate -s 44M ${path}; echo '${TABLES[table].script}' | sfdisk -q --no-reread --no-tell-kernel ${path}; ${label ? mkfs : ':'}`
}
