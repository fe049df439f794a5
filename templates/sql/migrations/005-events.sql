-- The audit trail. The bridge can only add to it, through colibri_note().
CREATE TABLE IF NOT EXISTS hive_events (
  id          bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  happened_at timestamptz NOT NULL DEFAULT now(),
  kind        text NOT NULL,
  -- Empty where no key of the hive's was in play.
  fingerprint text NOT NULL,
  -- As it was at that time.
  key_name    text,
  address     text,
  detail      text NOT NULL
);
CREATE INDEX IF NOT EXISTS hive_events_of_key ON hive_events (fingerprint, kind, id);

ALTER TABLE hive_keys ADD IF NOT EXISTS last_address text;
