-- Runs before an adopted derive_capabilities(). A stored profile that it chokes on must not fail the operator's own UPDATEs.
CREATE OR REPLACE FUNCTION colibri_wrap_again() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  IF OLD.capabilities::jsonb ? 'adopted_rules_failed' AND NEW.hw_profile::jsonb = OLD.hw_profile::jsonb THEN
    NEW.hw_profile := jsonb_build_object('colibri_wrapped', NEW.hw_profile::jsonb);
  END IF;
  RETURN NEW;
END $$;
