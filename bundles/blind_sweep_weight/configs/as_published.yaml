# The paper as written: frames resized to the window, every frame encoded, plain cosines, a plain top K, and a 7:1:2
# split, which leaves no exams to calibrate the interval on.
name: as_published
encoder_name: fetalclip
# The paper used the prompts of FetalCLIP's repository (BioMedIA-MBZUAI/FetalCLIP), which do not ship here. Pass that
# file, zero_shot_planes_db/test_five_planes_prompts.json, as --prompts. With null, this package's prompts are used.
prompts: null
window_mm_per_px: null
first_pass: every
background: false
anatomy_share: 0.0
calibration_fraction: 0.0
