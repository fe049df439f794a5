import { BaseSequencer } from 'vitest/node'

const SLOW = /killed|package|faults-|main-job|browser|newest/

/** On a first run vitest knows no durations, and a long file that starts last leaves the other cores idle. */
export class SlowestFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = ({ moduleId }) => Number(SLOW.test(moduleId.split('/').at(-1)))
    return (await super.sort(files)).sort((a, b) => isSlow(b) - isSlow(a))
  }
}
