-- For the costs of a period, and for the latest tasks. Adopted rows may have no time, and those count as the oldest.
CREATE INDEX IF NOT EXISTS task_costs_finished ON task_costs (finished_at NULLS FIRST, id);
