// What the benchmarks share.
import { spawnSync } from 'node:child_process'
import { HOST_ENV, imageFlags, ROOT, THROWAWAY_HOST } from '../support/images.ts'

export const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1]

/** In milliseconds. */
export async function timed(work) {
  const started = performance.now()
  await work()
  return performance.now() - started
}

/** Times a shell command on a host, by that host's own shell. `before` runs ahead of each run, off the clock. */
export const command =
  (host, script, { before = ':', user = 'root' } = {}) =>
  async (runs) => {
    const loop = `for run in $(seq ${runs}); do ${before}
    start=$EPOCHREALTIME; { ${script}; } >/dev/null; echo "$start $EPOCHREALTIME"; done`
    return (await host.sh(`setpriv --reuid ${user} bash --norc -eo pipefail -c "$(cat)" </dev/null`, loop))
      .split('\n')
      .map((line) => line.split(' ').reduce((start, end) => (end - start) * 1000))
  }

/** Gives each contender's median. They take turns, after one turn to warm up, so that a slow moment hits them all. */
export async function race(contenders, { turns = 5, runs = 5 } = {}) {
  const times = contenders.map(() => [])
  for (let turn = 0; turn <= turns; turn++) {
    for (const [index, contender] of contenders.entries()) {
      const taken = await contender(turn === 0 ? 1 : runs)
      if (turn > 0) times[index].push(...taken)
    }
  }
  return times.map(median)
}

const ms = (value) => `${value.toFixed(value < 10 ? 2 : 0)} ms`.padStart(9)

export function printTime(work, time, remark = '') {
  console.log(`${work.padEnd(64)}${ms(time)}  ${remark}`.trimEnd())
}

export function printSpeedup(work, ours, peer, target) {
  const verdict = target ? ` (target ${target}x: ${peer / ours >= target ? 'met' : 'MISSED'})` : ''
  printTime(work, ours, `peer ${ms(peer)}  ${(peer / ours).toFixed(2)}x faster${verdict}`)
}

export function printOverhead(work, ours, floor, limit) {
  const verdict = limit ? `(limit ${limit}x: ${ours / floor <= limit ? 'met' : 'MISSED'})` : ''
  printTime(work, ours, `base ${ms(floor)}  ${(ours / floor).toFixed(2)}x its time ${verdict}`)
}

/** Starts the running script again on a throwaway host, and ends this process with it. There, it returns. */
export function moveToThrowawayHost(image) {
  if (process.env.ON_THROWAWAY_HOST) return
  const node = [process.execPath, '--import', 'tsx', ...process.argv.slice(1)]
  const options = { cwd: ROOT, env: { ...HOST_ENV, ON_THROWAWAY_HOST: '1' }, stdio: 'inherit' }
  process.exit(spawnSync(THROWAWAY_HOST, [...imageFlags(image), ...node], options).status ?? 1)
}
