// The image guard against `grep -c`, on images of each kind of content and on a tree of small files.
// Usage: npm run bench -- image [GIB] [KIND or ./IMAGE...]
import { execFileSync, spawnSync } from 'node:child_process'
import { randomBytes } from 'node:crypto'
import {
  closeSync,
  ftruncateSync,
  mkdirSync,
  mkdtempSync,
  openSync,
  readFileSync,
  rmSync,
  writeFileSync,
  writeSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { ROOT } from '../support/images.ts'

const [gib = '8', ...only] = process.argv.slice(2)
const SIZE = Number(gib) * 2 ** 30
const RUNS = 3
const PIECE = 64 * 2 ** 20
// Machine code and prose: Node's own program, and this project's manual.
const prose = readFileSync(join(ROOT, 'docs/image-guard.md'))
const programs = () => Buffer.alloc(PIECE, readFileSync(process.execPath))

// What fills the image, and one piece in how many is written. The rest stays a hole.
const IMAGES = {
  programs: [programs, 1],
  text: [() => Buffer.alloc(PIECE, prose), 1],
  random: [() => randomBytes(PIECE), 1],
  zeros: [() => Buffer.alloc(PIECE), 1],
  sparse: [programs, 8],
}

function writeImage(path, piece, every) {
  const fd = openSync(path, 'w')
  for (let at = 0; at < SIZE; at += PIECE * every) writeSync(fd, piece, 0, piece.length, at)
  ftruncateSync(fd, SIZE)
  closeSync(fd)
  execFileSync('sync', [path])
}

function writeTree(root) {
  for (let n = 0; n < 50_000; n++) {
    if (n % 20 === 0) mkdirSync(join(root, `${n / 20}`), { recursive: true })
    writeFileSync(join(root, `${Math.floor(n / 20)}/${n}`), Buffer.alloc(2 ** (8 + (n % 9)), prose))
  }
  return root
}

function seconds(program, args) {
  const start = performance.now()
  // With its output on /dev/null, grep would stop at the first match.
  const { status } = spawnSync(program, args, { maxBuffer: PIECE, env: { PATH: process.env.PATH, LC_ALL: 'C' } })
  if (status !== 0 && status !== 1) throw new Error(`${program} exited with ${status}`)
  return (performance.now() - start) / 1000
}

function compare(name, path, grepFlags) {
  const peak = join(folder, 'peak')
  const notePeak = `data:text/javascript,import fs from "node:fs";process.on("exit",()=>fs.writeFileSync("${peak}",/VmHWM:\\s*(\\d+)/.exec(fs.readFileSync("/proc/self/status","utf8"))[1]))`
  const runs = Array.from({ length: RUNS }, () => [
    seconds('grep', [grepFlags, 'PRIVATE KEY', path]),
    seconds(process.execPath, ['--import', notePeak, join(ROOT, 'dist/cli/colibri-bridge.js'), 'image', path]),
  ])
  const [grep, guard] = [0, 1].map((side) => runs.map((run) => run[side]).sort((a, b) => a - b)[RUNS >> 1])
  const memory = Math.round(Number(readFileSync(peak, 'utf8')) / 1024)
  console.log(
    `${name.padEnd(8)} grep ${grep.toFixed(2)} s, guard ${guard.toFixed(2)} s: ${(grep / guard).toFixed(2)} of grep's speed, ${memory} MiB`,
  )
}

const wanted = (name) => only.length === 0 || only.includes(name)
const folder = mkdtempSync(join(tmpdir(), 'image-bench-'))
try {
  for (const [name, [piece, every]] of Object.entries(IMAGES).filter(([name]) => wanted(name))) {
    writeImage(join(folder, 'image'), piece(), every)
    compare(name, join(folder, 'image'), '-c')
  }
  for (const path of only.filter((word) => word.includes('/'))) compare(path, path, '-c')
  if (wanted('tree')) compare('tree', writeTree(join(folder, 'tree')), '-rc')
} finally {
  rmSync(folder, { recursive: true })
}
