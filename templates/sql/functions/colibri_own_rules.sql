-- Runs after an adopted derive_capabilities(), for the profiles that it does not know or could not read.
CREATE OR REPLACE FUNCTION colibri_own_rules() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF NEW.hw_profile::jsonb -> 'colibri_wrapped' IS NOT NULL THEN
    NEW.hw_profile := NEW.hw_profile::jsonb -> 'colibri_wrapped';
    NEW.capabilities := colibri_capabilities(NEW.hw_profile::jsonb) || '{"adopted_rules_failed": true}';
  ELSIF jsonb_typeof(NEW.hw_profile::jsonb -> 'colibri') = 'object' THEN
    NEW.capabilities := coalesce(NEW.capabilities::jsonb, '{}') || colibri_capabilities(NEW.hw_profile::jsonb);
  END IF;
  RETURN NEW;
END $$;
