-- The maker of a profile's GPU entry: 'none' for a console adapter, which computes nothing, and NULL when unknown.
-- Other probes, and ours of release 0.1.0, list every display adapter. So a maker that is not known for GPUs must show memory.
CREATE OR REPLACE FUNCTION colibri_gpu_vendor(gpu jsonb) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  label text := lower(left(CASE jsonb_typeof(gpu) WHEN 'string' THEN gpu #>> '{}'
                           ELSE concat_ws(' ', gpu ->> 'vendor', gpu ->> 'model') END, 200));
  maker text := CASE jsonb_typeof(gpu -> 'vendor') WHEN 'string' THEN lower(left(trim(gpu ->> 'vendor'), 64)) END;
BEGIN
  RETURN CASE
    WHEN label ~ '\m(es1000|rage)\M' THEN 'none'
    WHEN label ~ '^(0x)?10de\M|nvidia|geforce|\m(rtx|quadro|tesla)\M' THEN 'nvidia'
    WHEN label ~ '^(0x)?1002\M|\m(amd|ati|radeon|instinct|advanced micro)\M' THEN 'amd'
    WHEN label ~ '^(0x)?8086\M|\mintel\M' THEN 'intel'
    WHEN label ~ '\mapple\M' THEN 'apple'
    WHEN label ~ 'moore threads' THEN 'moore threads'
    -- An entry may be a name alone, and a virtual adapter may claim any amount of memory.
    WHEN label ~ '^none$|aspeed|matrox|vmware|virtualbox|innotek|red hat|virtio|qxl|qemu|bochs|cirrus|hyper-v' THEN 'none'
    WHEN coalesce(maker, '') IN ('', 'unknown') THEN NULL
    WHEN colibri_amount(gpu ->> 'vram_gb') >= 1 OR colibri_amount(gpu ->> 'vram_mb') >= 1024 THEN maker
    ELSE 'none'
  END;
END $$;
