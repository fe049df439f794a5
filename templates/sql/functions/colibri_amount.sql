-- The positive number that a profile's value holds, or NULL. Probes write 0 for what they could not read.
CREATE OR REPLACE FUNCTION colibri_amount(value text) RETURNS numeric LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  RETURN CASE WHEN length(value) < 40 AND value ~ '^[0-9]+(\.[0-9]+)?$' THEN nullif(value::numeric, 0) END;
END $$;
