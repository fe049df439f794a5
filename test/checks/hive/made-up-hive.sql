-- Fills an empty hive with made-up nodes and costs. psql variables: nodes, costs, days.
SELECT setseed(0.7);

INSERT INTO hive_keys (fingerprint, name, kind, public_key, revoked_at)
SELECT 'SHA256:' || rtrim(encode(sha256(n::text::bytea), 'base64'), '='),
       (ARRAY['lab', 'desk', 'rack', 'field'])[1 + n % 4] || '-' || lpad(n::text, greatest(2, length(n::text)), '0'),
       'node', 'ssh-ed25519 made-up', CASE WHEN n % 22 = 0 THEN now() END
FROM generate_series(1, :nodes) AS n WHERE n % 5 > 0;

-- Every fifth is an upstream stick: a shared key, a flat profile and no heartbeat.
INSERT INTO hive_nodes (hostname, node_type, machine_id, status, last_seen, heartbeat_seconds, key_fingerprint, hw_profile)
SELECT coalesce(name, 'clawdie-live-' || left(md5(n::text), 6 + n / 1000)),
       CASE WHEN name IS NULL THEN 'live-usb' ELSE (ARRAY['disk', 'live-usb', 'vps'])[1 + n % 3] END,
       md5(n::text), 'online',
       now() - random() * CASE WHEN n % 11 = 0 OR n % 10 = 0 THEN interval '9 days' ELSE interval '4 minutes' END,
       CASE WHEN name IS NOT NULL THEN 300 END,
       coalesce(fingerprint, (SELECT min(fingerprint) FROM hive_keys WHERE kind = 'shared')),
       CASE WHEN name IS NULL THEN facts ELSE jsonb_build_object('colibri', facts) END
         || jsonb_build_object('dmesg', repeat('pci0: <PCI bus> on pcib0 ' || md5(n::text), 60))
FROM generate_series(1, :nodes) AS n
LEFT JOIN hive_keys ON fingerprint = 'SHA256:' || rtrim(encode(sha256(n::text::bytea), 'base64'), '='),
LATERAL (SELECT (ARRAY[
  '{"cpu": {"model": "AMD Ryzen 9 7950X", "cores": 16}, "ram_gb": 128, "gpus": [{"vendor": "NVIDIA", "model": "GeForce RTX 4090", "vram_gb": 24}]}',
  '{"cpu": {"model": "Intel Core i5-8250U", "cores": 4}, "ram_gb": 7.6, "gpus": [{"vendor": "Intel", "model": "UHD Graphics 620"}]}',
  '{"cpu": {"model": "AMD EPYC 7443P", "cores": 24}, "ram_gb": 64, "gpus": []}',
  '{"cpu": {"model": "Intel Core i7-12700", "cores": 12}, "ram_gb": 31.2, "gpus": [{"vendor": "NVIDIA", "model": "GeForce RTX 3060", "vram_gb": 12}]}',
  '{"cpu": {"model": "AMD Ryzen 5 5600", "cores": 6}, "ram_gb": 32, "gpus": [{"vendor": "AMD", "model": "Radeon RX 7800 XT", "vram_gb": 16}]}',
  '{"cpu": {"model": "Intel N100", "cores": 4}, "ram_gb": 15.4, "gpus": []}',
  '{"cpu": {"model": "Intel Xeon E-2236", "cores": 6}, "ram_gb": 4, "gpus": []}'
])[1 + n % 7]::jsonb AS facts) AS machine;

-- One report in fifty comes from a host that never registered. The times are in no order, which is the harder case.
INSERT INTO task_costs (node_id, node_hostname, report_id, task_id, provider, model, input_tokens, output_tokens,
                        cache_read_tokens, cache_write_tokens, cost_usd, success, finished_at)
SELECT CASE WHEN n % 50 > 0 THEN id END, CASE WHEN n % 50 > 0 THEN hostname ELSE 'visitor-' || n % 3 END,
       lpad(n::text, 36, '0'), 'task-' || left(md5(n::text), 8), split_part(offer, ' ', 1), split_part(offer, ' ', 2),
       tokens, tokens / 5, tokens * (n % 4), tokens / 10,
       round(tokens * split_part(offer, ' ', 3)::numeric / 1e6, 6), random() < 0.92,
       now() - :days * interval '1 day' * (age + sin(age * :days * 2 * pi() / 7) * 0.6 / :days)
FROM (
  SELECT n, 1 + floor(:nodes * random() ^ 2)::int AS node, (500 + 60000 * random() ^ 2)::int AS tokens,
         random() ^ 1.2 AS age,
         (ARRAY['deepseek deepseek-chat 0.56', 'anthropic claude-sonnet 6.6', 'local qwen-coder-32b 0', 'openai gpt-mini 0.9',
                'deepseek deepseek-reasoner 1.7', 'anthropic claude-opus 33', 'local llama-8b 0'])[1 + floor(7 * random() ^ 1.6)] AS offer
  FROM generate_series(1, :costs) AS n
) AS task
JOIN (SELECT id, hostname, row_number() OVER (ORDER BY id) AS node FROM hive_nodes) AS nodes USING (node)
ORDER BY n;
ANALYZE;
