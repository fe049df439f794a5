-- What sticks were told about mother, so that the doctor can tell when that is no longer true.

-- Each host key that sshd has offered.
CREATE TABLE IF NOT EXISTS hive_host_keys (
  fingerprint text PRIMARY KEY,
  type        text NOT NULL,
  offered_at  timestamptz NOT NULL DEFAULT now(),
  removed_at  timestamptz
);

-- The latest seed of each key.
CREATE TABLE IF NOT EXISTS hive_seeds (
  fingerprint text PRIMARY KEY,
  address     text NOT NULL,
  -- The address was one of mother's own. Behind NAT it is not.
  led_here    boolean NOT NULL,
  host_keys   text[] NOT NULL,
  written_at  timestamptz NOT NULL DEFAULT now()
);
