-- For the costs of a period, and for the latest tasks. Adopted rows may have no time, and those count as the oldest.
CREATE INDEX IF NOT EXISTS task_costs_finished ON task_costs (finished_at NULLS FIRST, id);
-- Sums by node read this alone, one node after the other. Keeping thousands of sums open at once takes five times as long.
CREATE INDEX IF NOT EXISTS task_costs_of_node ON task_costs (node_id)
  INCLUDE (finished_at, success, cost_usd, input_tokens, output_tokens, cache_read_tokens, cache_write_tokens)
  WHERE node_id IS NOT NULL;
