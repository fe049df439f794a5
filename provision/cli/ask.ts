import type { PromptObject } from 'prompts'

export function hasTerminal(): boolean {
  return Boolean(process.stdin.isTTY && process.stderr.isTTY)
}

/** Asks on stderr, which keeps stdout free for a JSON document. Gives undefined when the person cancels. */
export async function ask<Answer>(question: Omit<PromptObject, 'name'>): Promise<Answer | undefined> {
  const { default: prompts } = await import('prompts')
  const { answer } = await prompts({ ...question, name: 'answer', stdout: process.stderr })
  return answer
}

/** Returns only if the operator agrees. Without a terminal it never waits. */
export async function confirm(question: string, yes: boolean): Promise<void> {
  if (yes) return
  if (!hasTerminal()) throw new Error(`${question} There is no terminal to ask on: pass --yes to agree.`)
  if (!(await ask<boolean>({ type: 'confirm', message: question, initial: false }))) {
    throw new Error('Stopped, because the answer was no.')
  }
}
