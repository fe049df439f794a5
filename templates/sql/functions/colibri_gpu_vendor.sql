-- The maker of a profile's GPU entry: 'none' for a console adapter, which computes nothing, and NULL when unknown.
CREATE OR REPLACE FUNCTION colibri_gpu_vendor(gpu jsonb) RETURNS text LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  label text := lower(left(CASE jsonb_typeof(gpu) WHEN 'string' THEN gpu #>> '{}'
                           ELSE concat_ws(' ', gpu ->> 'vendor', gpu ->> 'model') END, 200));
BEGIN
  RETURN CASE
    WHEN label ~ 'nvidia|geforce' THEN 'nvidia'
    WHEN label ~ '\m(amd|ati|radeon|advanced micro)\M' THEN 'amd'
    WHEN label ~ '\mintel\M' THEN 'intel'
    WHEN label ~ '\mapple\M' THEN 'apple'
    WHEN label ~ '^none$|aspeed|matrox|vmware|virtualbox|innotek|red hat|virtio|qxl|qemu|bochs|cirrus|hyper-v' THEN 'none'
    WHEN jsonb_typeof(gpu -> 'vendor') = 'string' THEN nullif(nullif(lower(left(trim(gpu ->> 'vendor'), 64)), ''), 'unknown')
  END;
END $$;
