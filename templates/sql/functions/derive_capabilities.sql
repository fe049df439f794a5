-- This body never changes: a derive_capabilities() with another one is somebody else's, and is kept.
CREATE OR REPLACE FUNCTION derive_capabilities() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.capabilities := colibri_capabilities(NEW.hw_profile::jsonb);
  RETURN NEW;
END $$;
