-- What a hardware profile says that a node can do. NULL stands for "can't be told". No profile makes it raise.
CREATE OR REPLACE FUNCTION colibri_capabilities(profile jsonb) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
  -- A little under 16 and 6: firmware and drivers keep some memory for themselves.
  enough_ram_gb constant numeric := 15;
  enough_vram_gb constant numeric := 5.5;
  facts jsonb := CASE jsonb_typeof(profile -> 'colibri') WHEN 'object' THEN profile -> 'colibri' ELSE profile END;
  ram_gb numeric := colibri_amount(facts ->> 'ram_gb');
  gpus jsonb := coalesce(nullif(facts -> 'gpus', 'null'), facts -> 'gpu');
  gpu jsonb;
  vendor text;
  vram_gb numeric;
  best_vendor text;
  best_vram_gb numeric;
  rank numeric;
  best_rank numeric;
  has_gpu boolean;
  gpu_suffices boolean;
BEGIN
  IF jsonb_typeof(gpus) IN ('object', 'string') THEN
    gpus := jsonb_build_array(gpus);
  END IF;
  IF jsonb_typeof(gpus) = 'array' THEN
    has_gpu := false;
    gpu_suffices := false;
    FOR place IN 0 .. jsonb_array_length(gpus) - 1 LOOP
      gpu := gpus -> place;
      vendor := colibri_gpu_vendor(gpu);
      CONTINUE WHEN vendor = 'none';
      vram_gb := coalesce(colibri_amount(gpu ->> 'vram_gb'), colibri_amount(gpu ->> 'vram_mb') / 1024);
      IF vendor IS NULL AND vram_gb IS NULL THEN
        has_gpu := has_gpu OR NULL;
        gpu_suffices := gpu_suffices OR NULL;
        CONTINUE;
      END IF;
      has_gpu := true;
      -- Intel's are part of the CPU, unless the profile tells otherwise.
      rank := coalesce(vram_gb, colibri_amount(gpu ->> 'min_vram_gb'),
                       CASE WHEN vendor = 'intel' AND gpu -> 'discrete' IS DISTINCT FROM 'true' THEN 0 END);
      gpu_suffices := gpu_suffices OR rank >= enough_vram_gb;
      -- A card of unknown size outranks one that is known to be too small.
      rank := coalesce(rank, enough_vram_gb - 0.1);
      IF best_rank IS NULL OR rank > best_rank THEN
        best_rank := rank;
        best_vendor := vendor;
        best_vram_gb := vram_gb;
      END IF;
    END LOOP;
  END IF;
  RETURN jsonb_build_object(
    'has_gpu', has_gpu,
    'gpu_vendor', best_vendor,
    'vram_gb', trim_scale(round(best_vram_gb, 1)),
    'ram_gb', trim_scale(round(ram_gb, 1)),
    'can_run_local_llm', gpu_suffices OR ram_gb >= enough_ram_gb,
    'inference_tier', CASE
      WHEN gpu_suffices THEN 'gpu'
      WHEN ram_gb >= enough_ram_gb THEN 'cpu'
      WHEN NOT gpu_suffices AND ram_gb < enough_ram_gb THEN 'none'
      ELSE 'unknown' END);
END $$;
